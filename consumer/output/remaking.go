package output

// IsRemaking reports whether the file has lines from before a crash that are yet
// to be made again. Any other line that is written meanwhile cuts them off.
func (f *File) IsRemaking() bool { return f.comparing() }
