package progress

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/vbauerster/mpb/v8"
)

func TestBars_ConnectorsAddedAndRemoved(t *testing.T) {
	synctest.Test(t, testBarsWithChangingConnectors)
}

func testBarsWithChangingConnectors(t *testing.T) {
	var out strings.Builder
	ctx, stop := context.WithCancel(t.Context())
	lists := [][]*Tracker{{NewTracker("removed")}, {NewTracker("added")}}
	lists[1][0].SetState(Paused)
	Bars{mpb.New(mpb.WithOutput(&out), mpb.WithAutoRefresh())}.Show(ctx, func() []*Tracker {
		list := lists[0]
		lists = lists[1:]
		if len(lists) == 0 {
			stop()
		}
		return list
	})
	stop()
	if last := out.String()[max(0, strings.LastIndex(out.String(), "added")):]; !strings.Contains(last,
		"paused, 0 rows") {
		t.Errorf("the bars end with %q", last)
	}
}
