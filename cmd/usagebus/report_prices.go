package main

import (
	"fmt"
	"reflect"

	"github.com/usagebus/usagebus/internal/view/report"
	"github.com/usagebus/usagebus/schema"
)

// priceFlags points to a struct with a flag for each resource's price. Flags
// are declared as the fields of a struct, so its type is made at run time.
type priceFlags any

func newPriceFlags() priceFlags {
	var fields []reflect.StructField
	for resource := range schema.Resources {
		help := fmt.Sprintf("Price of a %s-hour.", resource.Definition().BilledUnit)
		if len(fields) == 0 {
			help += " A price adds the cost column."
		}
		fields = append(fields, reflect.StructField{
			Name: fmt.Sprint("Price", len(fields)),
			Type: reflect.TypeFor[float64](),
			Tag:  reflect.StructTag(fmt.Sprintf(`name:%q placeholder:"PRICE" help:%q`, report.PriceName(resource), help)),
		})
	}
	return reflect.New(reflect.StructOf(fields)).Interface()
}

func pricesIn(flags priceFlags) (prices schema.PerResource) {
	for resource := range prices {
		prices[resource] = reflect.ValueOf(flags).Elem().Field(resource).Float()
	}
	return prices
}
