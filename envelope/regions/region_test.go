package regions

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/walclock/walclock/envelope"
)

// The oracle is a set of all pairs of two columns' values, which run from 0 to pairValueCount-2, or are NULL.
const pairValueCount = 7

type pairSet [pairValueCount][pairValueCount]bool

func formatPairValue(value int) []byte {
	if value == pairValueCount-1 {
		return nil
	}
	return []byte(strconv.Itoa(value * 4)) // of one and two digits
}

func mapPairs(includes func(first, second int) bool) (set pairSet) {
	for first := range set {
		for second := range set[first] {
			set[first][second] = includes(first, second)
		}
	}
	return set
}

func generateRegion(random *rand.Rand, depth int) (*envelope.Region, pairSet) {
	if depth == 0 {
		index := random.IntN(2)
		bound := random.IntN(pairValueCount)
		column := []envelope.RegionColumn{{Attnum: 1, Kind: envelope.Int}, {Attnum: 2, Kind: envelope.Decimal}}[index]
		region := column.NullRegion()
		test := func(value int) bool { return value == bound }
		if text := formatPairValue(bound); text != nil && random.IntN(2) == 0 {
			region = column.EqualRegion(string(text))
		} else if text != nil {
			region = column.GreaterRegion(string(text))
			test = func(value int) bool { return value > bound && formatPairValue(value) != nil }
		}
		return region, mapPairs(func(first, second int) bool { return test([]int{first, second}[index]) })
	}
	left, leftSet := generateRegion(random, depth-1)
	right, rightSet := generateRegion(random, depth-1)
	switch random.IntN(3) {
	case 0:
		return Union(left, right), mapPairs(func(i, j int) bool { return leftSet[i][j] || rightSet[i][j] })
	case 1:
		return Intersect(left, right), mapPairs(func(i, j int) bool { return leftSet[i][j] && rightSet[i][j] })
	}
	return Subtract(left, right), mapPairs(func(i, j int) bool { return leftSet[i][j] && !rightSet[i][j] })
}

func TestRegion_RandomSetOperations(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		region, expected := generateRegion(random, 4)
		stored, err := json.Marshal(region)
		var loaded *envelope.Region
		if err == nil {
			err = json.Unmarshal(stored, &loaded)
		}
		if err != nil || !IsValid(loaded) || !reflect.DeepEqual(loaded, region) {
			t.Fatalf("region %s does not survive storage: %v", stored, err)
		}
		actual := mapPairs(func(first, second int) bool {
			return Contains(region, func(attnum int16) []byte {
				return formatPairValue([]int{first, second}[attnum-1])
			})
		})
		if actual != expected {
			t.Fatalf("region %s holds %v, expected %v", stored, actual, expected)
		}
	}
}

func TestRegion_AdjacentRangesMerge(t *testing.T) {
	column := envelope.RegionColumn{Attnum: 1, Kind: envelope.Int}
	var region *envelope.Region
	for day := range 1000 {
		lower := column.GreaterRegion(strconv.Itoa(day))
		upper := column.GreaterRegion(strconv.Itoa(day + 1))
		region = Union(region, Subtract(lower, upper))
	}
	if len(region.Boundaries) != 2 {
		t.Errorf("1000 adjacent ranges have %d boundaries, expected 2", len(region.Boundaries))
	}
}
