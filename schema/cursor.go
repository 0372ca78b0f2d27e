package schema

import "io"

// cursor is a payload as the codec reads it, from which we can also borrow bytes.
type cursor struct {
	payload []byte
	at      int
}

func (c *cursor) Len() int     { return len(c.payload) - c.at }
func (c *cursor) rest() []byte { return c.payload[c.at:] }

// take passes over bytes that are known to be there.
func (c *cursor) take(length int) []byte {
	c.at += length
	return c.payload[c.at-length : c.at]
}

func (c *cursor) Read(into []byte) (int, error) {
	if c.Len() == 0 {
		return 0, io.EOF
	}
	return copy(into, c.take(min(len(into), c.Len()))), nil
}

func (c *cursor) ReadByte() (byte, error) {
	if c.Len() == 0 {
		return 0, io.EOF
	}
	return c.take(1)[0], nil
}

func (c *cursor) UnreadByte() error {
	c.at--
	return nil
}
