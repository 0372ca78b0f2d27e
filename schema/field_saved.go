package schema

import (
	"fmt"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// firstRelease has the measures in the order in which the first release numbered them, from 0.
// A consumer of that time whose state had a Field, as a meter does, saved it as that number.
const firstRelease = `containers cpu_count cpu_physical_cores cpu_hz cpu_usage_us cpu_user_us cpu_system_us
	cpu_iowait_us cpu_steal_us cpu_cores cpu_percent cpu_node_percent cpu_milli_vcores cpu_throttled_us cpu_periods
	cpu_throttled_periods cpu_limit_cores cpu_alloc_cores cpu_weight pids load1 mem_total_bytes mem_available_bytes
	swap_total_bytes swap_free_bytes mem_usage_bytes mem_working_set_bytes mem_anon_bytes mem_file_bytes mem_swap_bytes
	mem_peak_bytes mem_limit_bytes mem_limit_ratio mem_alloc_bytes mem_virtual_bytes mem_aged_bytes oom_kills
	io_read_bytes io_write_bytes io_read_ops io_write_ops net_rx_bytes net_rx_packets net_rx_drops net_tx_bytes
	net_tx_packets net_tx_drops cpu_pressure_some_us cpu_pressure_full_us mem_pressure_some_us mem_pressure_full_us
	io_pressure_some_us io_pressure_full_us weight mem_bytes cpu_share mem_share max_share`

// MarshalText returns the field's name, which outlives changes to the table. It is empty for what is no field.
func (f Field) MarshalText() ([]byte, error) { return []byte(f.row().Name), nil }

// UnmarshalText reads what MarshalText wrote.
func (f *Field) UnmarshalText(name []byte) error {
	field, known := FieldNamed(string(name))
	if !known && len(name) > 0 {
		return fmt.Errorf("there is no measure named %.40q", name)
	}
	*f = field
	return nil
}

// DecodeMsgpack reads a field's name, or the number that the first release saved for it.
func (f *Field) DecodeMsgpack(from *msgpack.Decoder) error {
	if code, _ := from.PeekCode(); msgpcode.IsString(code) || msgpcode.IsBin(code) {
		name, err := from.DecodeBytes()
		if err != nil {
			return err
		}
		return f.UnmarshalText(name)
	}
	number, err := from.DecodeUint()
	if err != nil {
		return err
	}
	names := strings.Fields(firstRelease)
	if number >= uint(len(names)) {
		return fmt.Errorf("there is no measure with the number %d", number)
	}
	return f.UnmarshalText([]byte(names[number]))
}
