package node

import (
	"os"

	"github.com/usagebus/usagebus/schema"
)

const sectorBytes = 512

var (
	diskFields = []schema.Field{schema.IOReadBytes, schema.IOWriteBytes, schema.IOReadOps, schema.IOWriteOps}
	netFields  = []schema.Field{
		schema.NetRxBytes, schema.NetRxPackets, schema.NetRxDrops,
		schema.NetTxBytes, schema.NetTxPackets, schema.NetTxDrops,
	}
)

func (c *Collector) readDisks(v *schema.Values) error {
	devices, err := c.block.ProcDiskstats()
	if err != nil {
		return err
	}
	disks := map[string]counters{}
	var requests uint64
	for _, d := range devices {
		requests += d.ReadIOs + d.WriteIOs + d.IOsInProgress
		if c.devices.IsDisk(d.DeviceName) {
			disks[d.DeviceName] = counters{d.ReadSectors * sectorBytes, d.WriteSectors * sectorBytes, d.ReadIOs, d.WriteIOs}
		}
	}
	c.diskStill, c.requests = requests == c.requests && requests > 0, requests
	c.disks.add(disks, diskFields, v)
	return nil
}

// readNetwork reads process 1's interfaces, since ours may be a container's.
func (c *Collector) readNetwork(v *schema.Values) error {
	first, err := c.proc.Proc(1)
	if err != nil {
		return err
	}
	lines, err := first.NetDev()
	if err != nil {
		return err
	}
	// Bonds, bridges and tunnels repeat the traffic of the hardware, where there is any.
	anyHardware := false
	for name := range lines {
		anyHardware = c.isHardware(name) || anyHardware
	}
	interfaces := map[string]counters{}
	for name, l := range lines {
		if name != "lo" && c.isHardware(name) == anyHardware {
			interfaces[name] = counters{l.RxBytes, l.RxPackets, l.RxDropped, l.TxBytes, l.TxPackets, l.TxDropped}
		}
	}
	c.interfaces.add(interfaces, netFields, v)
	return nil
}

func (c *Collector) isHardware(name string) bool {
	hardware, known := c.hardware[name]
	if !known {
		_, err := os.Lstat(c.path("sys/class/net", name, "device"))
		hardware = err == nil
		c.hardware[name] = hardware
	}
	return hardware
}

type counters [6]uint64

// deviceSum adds up devices' counters so that the sum neither falls when one
// is unplugged, nor jumps when one is renamed or moved here with a past.
type deviceSum struct {
	last  map[string]counters
	total counters
}

func (s *deviceSum) add(devices map[string]counters, fields []schema.Field, into *schema.Values) {
	if s.last == nil && len(devices) == 0 {
		return
	}
	for name, now := range devices {
		before, known := s.last[name]
		for i := range now {
			if (known || s.last == nil) && now[i] > before[i] {
				s.total[i] += now[i] - before[i]
			}
		}
	}
	s.last = devices
	for i, field := range fields {
		into.Set(field, float64(s.total[i]))
	}
}
