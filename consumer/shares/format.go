package shares

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"strconv"

	"github.com/usagebus/usagebus/internal/text/plain"
	"github.com/usagebus/usagebus/schema"
)

// Format is a way to write reports.
type Format string

// The formats.
const (
	Mesos Format = "mesos" // that of Mesos's SharesPrinter
	Table Format = "table"
	JSONL Format = "jsonl"
	CSV   Format = "csv"
)

const (
	mebibyte  = 1 << 20
	emptyTick = "--------------------------------\n"
	csvHeader = "tick,time,basis,tenant,name,weight,cpu_cores,mem_bytes,cpu_share,mem_share,max_share\n"
)

// Header returns what comes before the format's first row, which may be nothing.
func (f Format) Header() string {
	if f == CSV {
		return csvHeader
	}
	return ""
}

func appendMesos(dst []byte, r *Report) []byte {
	if len(r.Tenants()) == 0 {
		return append(dst, emptyTick...)
	}
	for i := range r.Rows {
		row := &r.Rows[i]
		dst = strconv.AppendInt(dst, r.Tick, 10)
		dst = appendEscaped(append(dst, '#'), row.Tenant)
		dst = appendEscaped(append(dst, '#'), row.Name)
		dst = appendG(append(dst, '#'), row.Amount[schema.CPU])
		dst = strconv.AppendInt(append(dst, '#'), int64(row.Amount[schema.Memory]/mebibyte), 10)
		for _, share := range [...]float64{row.Share[schema.CPU], row.Share[schema.Memory], row.MaxShare()} {
			dst = appendG(append(dst, '#'), share)
		}
		dst = append(dst, '\n')
	}
	return dst
}

// appendG is C's %g.
func appendG(dst []byte, value float64) []byte { return strconv.AppendFloat(dst, value, 'g', 6, 64) }

func appendEscaped(dst []byte, name string) []byte {
	for i := 0; i < len(name); i++ {
		switch c := name[i]; {
		case c == '#' || c == '%' || c < ' ' || c == 0x7f:
			dst = fmt.Appendf(dst, "%%%02X", c)
		case c == 0xc2 && i+1 < len(name) && name[i+1] < 0xa0: // a C1 control
			i++
			dst = fmt.Appendf(dst, "%%C2%%%02X", name[i])
		default:
			dst = append(dst, c)
		}
	}
	return dst
}

// appendJSONL writes each row as its message on NATS, with the tick's number first.
func appendJSONL(dst []byte, r *Report) []byte {
	var m schema.Message
	var object []byte
	for i := range r.Rows {
		r.Message(&r.Rows[i], &m)
		object = m.AppendJSON(object[:0])
		dst = strconv.AppendInt(append(dst, `{"tick":`...), r.Tick, 10)
		dst = append(append(append(dst, ','), object[1:]...), '\n')
	}
	return dst
}

func appendCSV(dst []byte, r *Report) []byte {
	buffer := bytes.NewBuffer(dst)
	out := csv.NewWriter(buffer)
	record := []string{strconv.FormatInt(r.Tick, 10), r.Time.UTC().Format("2006-01-02T15:04:05.000Z"), string(r.Basis)}
	for i := range r.Rows {
		row := &r.Rows[i]
		record = append(record[:3], plain.Cell(row.Tenant), plain.Cell(row.Name))
		for _, value := range [...]float64{row.Weight, row.Amount[schema.CPU], row.Amount[schema.Memory], row.Share[schema.CPU], row.Share[schema.Memory], row.MaxShare()} {
			record = append(record, strconv.FormatFloat(value, 'f', -1, 64))
		}
		_ = out.Write(record) // a buffer has no errors
	}
	out.Flush()
	return buffer.Bytes()
}
