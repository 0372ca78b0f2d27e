package schema

import (
	"fmt"
	"strconv"
	"unicode"
	"unicode/utf16"
)

// AppendJSON appends the message as one JSON object with the wire's names.
// Characters that a terminal would act on are escaped.
func (m *Message) AppendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	for _, d := range attributes {
		if !d.presentIn(m) {
			continue
		}
		dst = appendJSONKey(dst, d.Name)
		switch d.Kind {
		case Text:
			dst = AppendJSONString(dst, *d.text(m))
		case Integer:
			dst = strconv.AppendInt(dst, *d.integer(m), 10)
		case Flag:
			dst = strconv.AppendBool(dst, *d.flag(m))
		default:
			dst = m.Labels.AppendJSON(dst)
		}
	}
	for field, value := range m.Values.All() {
		dst = appendJSONKey(dst, field.String())
		if field.row().Kind == Real {
			dst = strconv.AppendFloat(dst, value, 'f', -1, 64)
		} else {
			dst = strconv.AppendUint(dst, uint64(value), 10)
		}
	}
	return append(dst, '}')
}

// AppendJSON appends the labels as a JSON object.
func (l Labels) AppendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	for _, label := range l {
		dst = AppendJSONString(appendJSONKey(dst, label.Key), label.Value)
	}
	return append(dst, '}')
}

// MarshalJSON is [Message.AppendJSON] for encoding/json.
func (m Message) MarshalJSON() ([]byte, error) { return m.AppendJSON(nil), nil }

func appendJSONKey(dst []byte, key string) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return append(AppendJSONString(dst, key), ':')
}

// AppendJSONString appends a quoted string. It escapes more than encoding/json, which lets C1 controls
// and direction overrides through.
func AppendJSONString(dst []byte, text string) []byte {
	dst = append(dst, '"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case unicode.IsGraphic(r):
			dst = append(dst, string(r)...)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				dst = fmt.Appendf(dst, `\u%04x`, unit)
			}
		}
	}
	return append(dst, '"')
}
