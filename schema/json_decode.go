package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
)

// UnmarshalJSON replaces the message with one that [Message.AppendJSON] wrote. It skips
// the keys that it does not know, and takes null for a field that is absent.
func (m *Message) UnmarshalJSON(data []byte) error {
	if isNull(data) {
		return nil
	}
	var read Message
	err := eachJSONKey(data, func(key string, value json.RawMessage) error {
		row := byName[key]
		if row == nil || isNull(value) {
			return nil
		}
		return row.setFromJSON(&read, value)
	})
	if err == nil {
		*m = read
	}
	return err
}

func (d *Definition) setFromJSON(m *Message, value json.RawMessage) error {
	switch d.Kind {
	case Text:
		return json.Unmarshal(value, d.text(m))
	case Integer:
		return json.Unmarshal(value, d.integer(m))
	case Flag:
		return json.Unmarshal(value, d.flag(m))
	case TextMap:
		return eachJSONKey(value, func(key string, text json.RawMessage) error {
			m.Labels = append(m.Labels, Label{Key: key})
			return json.Unmarshal(text, &m.Labels[len(m.Labels)-1].Value)
		})
	}
	var number float64
	if err := json.Unmarshal(value, &number); err != nil {
		return err
	}
	return d.setNumber(m, number)
}

// eachJSONKey goes through an object in the order of its keys, which a map would lose.
func eachJSONKey(object []byte, read func(key string, value json.RawMessage) error) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return errors.New("it is not a JSON object")
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		var value json.RawMessage
		err = decoder.Decode(&value)
		if err == nil {
			err = read(key, value)
		}
		if err != nil {
			return fmt.Errorf("the value of %.40q: %w", key, err)
		}
	}
	_, err := decoder.Token()
	return err
}

func isNull(value []byte) bool { return string(value) == "null" }

// UnmarshalJSON reads what [Alert.AppendJSON] wrote. A value that is null becomes NaN, and never 0.
func (a *Alert) UnmarshalJSON(data []byte) error {
	type fields Alert // without this method
	read := struct {
		*fields
		Values map[string]*float64 `json:"values"`
	}{fields: (*fields)(a)}
	if err := json.Unmarshal(data, &read); err != nil {
		return err
	}
	if read.Values == nil {
		return nil
	}
	a.Values = make(map[string]float64, len(read.Values))
	for name, value := range read.Values {
		a.Values[name] = math.NaN()
		if value != nil {
			a.Values[name] = *value
		}
	}
	return nil
}
