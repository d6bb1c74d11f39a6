package check

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/walclock/walclock/internal/errs"
)

func TestMergeFindings_JSONMembers(t *testing.T) {
	first := NewCollector("a")
	second := NewCollector("b")
	fatal := errs.ConnectionPooler.Errorf("x. Remedy: y").WithColumn("c").WithRemedy("z")
	first.Add(Source, Blocking, fatal)
	second.Add(Source, Blocking, fatal)
	second.Add(Broker, Blocking, errors.New("refused. Remedy: start it"))
	second.AddMessages(Target, Advisory, "slow")
	const expected = `[{"severity":"fault","code":"CONNECTION_POOLER","server":"source","connectors":["a","b"],` +
		`"column":"c","cause":"x. Remedy: y","remedy":"z"},` +
		`{"severity":"outage","server":"broker","connectors":["b"],"cause":"refused","remedy":"start it"},` +
		`{"severity":"warning","server":"target","connectors":["b"],"cause":"slow"}]`
	actual, err := json.Marshal(MergeFindings([]*Collector{first, second}))
	if err != nil || string(actual) != expected {
		t.Errorf("got %s (%v), expected %s", actual, err, expected)
	}
}

func TestReportAtStart_FailsByLevel(t *testing.T) {
	for _, c := range []struct {
		level                  Level
		isResuming, shouldFail bool
	}{
		{Blocking, true, true},
		{Deferred, false, true},
		{Deferred, true, false},
		{Warning, false, false},
		{Advisory, false, false},
	} {
		issues := Collector{isResuming: c.isResuming}
		issues.Add(Source, c.level, errors.New("issue"))
		if err := issues.reportAtStart(t.Context()); (err != nil) != c.shouldFail {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
