package main

import (
	"fmt"
	"html"
	"slices"
)

// score is a measured value and its goal.
type score struct {
	workload, unit string
	actual, goal   float64
	isMaximum      bool // true if goal is an upper bound
	isCharted      bool
}

func (s score) isMet() bool { return s.actual >= s.goal != s.isMaximum }

// scoreboard collects the scores of a run.
type scoreboard struct {
	scores []score
	// debeziumRate is Debezium's streaming rate in this run, the unit D of the sinks' rates. It is 0 until measured.
	debeziumRate float64
}

func (board *scoreboard) add(scores ...score) { board.scores = append(board.scores, scores...) }

// addRelativeRate prints r and, if debeziumRate is known, adds its rate in that unit.
func (board *scoreboard) addRelativeRate(workload string, r result, goal float64) {
	if board.debeziumRate == 0 {
		r.printRow(workload, "walclock")
		return
	}
	ratio := r.rate / board.debeziumRate
	r.printRow(workload, "walclock", fmt.Sprintf("%.1f D", ratio))
	board.add(score{workload: workload, unit: "D", actual: ratio, goal: goal, isCharted: true})
}

func (board *scoreboard) printScores() {
	if len(board.scores) > 0 {
		fmt.Println("\n| Work | Measured | Goal | |\n|---|---|--:|---|")
	}
	for _, s := range board.scores {
		verdict := "**missed**"
		if s.isMet() {
			verdict = "met"
		}
		fmt.Printf("| %s | %.2f %s | %g | %s |\n", s.workload, s.actual, s.unit, s.goal, verdict)
	}
}

// The SVG fragments of drawChart.
const (
	chartHeader = `<svg xmlns="http://www.w3.org/2000/svg" width="740" height="%[1]d" ` +
		`font-family="sans-serif" font-size="13">
<rect width="740" height="%[1]d" fill="#fff"/>
<text x="10" y="22">walclock's throughput relative to the baseline. The dashed line is the baseline (1×).</text>
`
	chartBar = `<text x="%g" y="%d" text-anchor="end">%s</text>` +
		`<rect x="%g" y="%d" width="%.0f" height="18" fill="#2a8f7b"/><text x="%.0f" y="%d">%.1f×</text>` + "\n"
	chartFooter = `<path d="M%.0f %d V%d" stroke="#333" stroke-dasharray="3"/>` + "\n</svg>\n"
)

// drawChart returns an SVG image with a bar for each charted ratio and a dashed line at the baseline.
func drawChart(scores []score) []byte {
	const left, maxBarWidth, rowHeight, top = 270.0, 400.0, 26, 40
	scores = slices.DeleteFunc(slices.Clone(scores), func(s score) bool { return !s.isCharted })
	maxRatio := 1.0
	for _, s := range scores {
		maxRatio = max(maxRatio, s.actual)
	}
	scale := maxBarWidth / maxRatio
	height := top + rowHeight*len(scores) + 10
	svg := fmt.Appendf(nil, chartHeader, height)
	for i, s := range scores {
		y := top + rowHeight*i
		width := s.actual * scale
		svg = fmt.Appendf(svg, chartBar, left-8, y+14, html.EscapeString(s.workload), left, y, width,
			left+width+8, y+14, s.actual)
	}
	return fmt.Appendf(svg, chartFooter, left+scale, top-6, height-8)
}
