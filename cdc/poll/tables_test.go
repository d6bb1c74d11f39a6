package poll

import (
	"fmt"
	"strings"
	"testing"
)

func TestSelectRelations_ListsAndPatterns(t *testing.T) {
	all := []relation{
		{catalog: "shop", schema: "public", name: "orders", kind: "TABLE"},
		{catalog: "shop", schema: "public", name: "Orders", kind: "TABLE"},
		{catalog: "shop", schema: "public", name: "recent", kind: "VIEW"},
		{catalog: "shop", schema: "public", name: "walclock_offsets", kind: "TABLE"},
		{catalog: "shop", schema: "old_1", name: "items", kind: "TABLE"},
		{catalog: "hr", schema: "hr", name: "items", kind: "TABLE", isInOtherDatabase: true},
	}
	isMatch := func(expected string) func(string) bool { return func(name string) bool { return name == expected } }
	for _, c := range []struct {
		selection TableSelection
		expected  string
	}{
		{TableSelection{}, "[public.orders public.Orders old_1.items]"},
		{TableSelection{Types: []string{"VIEW"}}, "[public.recent]"},
		{
			TableSelection{IncludedNames: []string{"Orders", `"public"."Orders"`, "ITEMS"}},
			"[public.Orders old_1.items]",
		},
		{TableSelection{IncludedNames: []string{"shop.public.orders", "hr.items"}}, "[public.orders hr.items]"},
		{TableSelection{ExcludedNames: []string{"orders", "missing"}}, "[public.Orders old_1.items]"},
		{TableSelection{Schema: `o%\_1`}, "[old_1.items]"},
		{TableSelection{Catalog: "h_"}, "[hr.items]"},
		{TableSelection{Include: isMatch("shop.public.orders")}, "[public.orders]"},
		{
			TableSelection{Exclude: []Pattern{{"public.orders", isMatch("public.orders")}}},
			"[public.Orders old_1.items]",
		},
		{TableSelection{Exclude: []Pattern{{"items", isMatch("items")}}}, "write old_1.items, or remove the entry"},
		{TableSelection{ExcludedNames: []string{"itmes"}}, "is similar to old_1.items"},
		{TableSelection{ExcludedNames: []string{"public.items"}}, "is similar to old_1.items"},
		{TableSelection{ExcludedNames: []string{"items recent"}}, "is similar to old_1.items"},
		{TableSelection{Catalog: "%"}, "tables old_1.items and hr.items would share a topic"},
		{TableSelection{IncludedNames: []string{"ordres"}}, "table.whitelist names ordres, which does not exist"},
		{TableSelection{IncludedNames: []string{"recent"}}, "add VIEW to table.types"},
		{TableSelection{Include: isMatch("orders")}, "no table is selected"},
	} {
		if c.selection.Types == nil {
			c.selection.Types = []string{"TABLE"}
		}
		if selected, err := c.selection.selectRelations(all, true); !strings.Contains(fmt.Sprint(selected, err),
			c.expected) {
			t.Errorf("%+v returned %v, %v; expected %s", c.selection, selected, err, c.expected)
		}
	}
}
