package usagelog

var Counters = counters

func (l *Log) AwaitCompression() { l.folder.Wait() }
