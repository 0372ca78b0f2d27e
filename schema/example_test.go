package schema_test

import (
	"fmt"

	"github.com/usagebus/usagebus/schema"
)

func Example() {
	sent := schema.Message{
		Type:     schema.TypeContainer,
		Stamp:    schema.Stamp{Node: "db.example", Run: "r1"},
		Seq:      1,
		Workload: schema.Workload{ID: "3f2a9c1b7d4e", Name: "postgres"},
	}
	sent.Values.Set(schema.CPUUsageUS, 1_500_000)
	payload := schema.Marshal(&sent)

	received, err := schema.Unmarshal(payload)
	if err != nil {
		panic(err)
	}
	fmt.Println(received.Subject())
	fmt.Println(received.Values.Get(schema.CPUUsageUS))
	fmt.Println("limited:", received.Values.Has(schema.MemLimitBytes))
	// Output:
	// usage.v1.node.db%2Eexample.container.3f2a9c1b7d4e
	// 1.5e+06 true
	// limited: false
}
