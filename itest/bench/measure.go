package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/walclock/walclock/itest/servers"
)

// result is the measurement of one program on one workload. A bulk load has no usage.
type result struct {
	rowCount int
	rate     float64 // rows a second
	usage    servers.Usage
}

type sample struct {
	at    time.Time
	count int64
}

// stableDuration is how long a count that has reached its target must remain unchanged. Kafka's offsets include
// transaction markers, so they reach the row count early.
const stableDuration = 500 * time.Millisecond

// measureRate polls count until it reaches rowCount, and returns rows per second after the first fifth, which excludes
// JVM start-up and warm-up. p is nil if a server does the work.
func measureRate(
	rowCount int, interval time.Duration, p *servers.Process, count func() (int64, error),
) (float64, error) {
	samples := []sample{{at: time.Now()}}
	for {
		time.Sleep(interval)
		n, err := count()
		last := samples[len(samples)-1]
		switch {
		case p != nil && !p.IsRunning():
			return 0, errors.Join(errors.New("the program exited"), newOutputError(p))
		case err == nil && n > last.count:
			samples = append(samples, sample{time.Now(), n})
		case last.count >= int64(rowCount) && time.Since(last.at) > stableDuration:
			first := samples[slices.IndexFunc(samples, func(s sample) bool { return s.count >= last.count/5 })]
			if first == last {
				return 0, errors.New("too few rows to time: raise -rows")
			}
			fraction := float64(last.count-first.count) / float64(last.count)
			return fraction * float64(rowCount) / last.at.Sub(first.at).Seconds(), nil
		case time.Since(last.at) > servers.DefaultTimeout:
			return 0, errors.Join(fmt.Errorf("stalled at %d of %d rows", last.count, rowCount), err, newOutputError(p))
		}
	}
}

func newOutputError(p *servers.Process) error {
	if p == nil {
		return nil
	}
	output := p.Output()
	return errors.New(output[max(0, len(output)-2000):])
}

// measureMedians interleaves the programs' runs, so that host noise affects all of them, and returns each program's
// result with the median rate.
func measureMedians(runCount int, programs ...func() (result, error)) ([]result, error) {
	all := make([][]result, len(programs))
	for range runCount {
		for i, program := range programs {
			r, err := program()
			if err != nil {
				return nil, err
			}
			all[i] = append(all[i], r)
		}
	}
	var medianResults []result
	for _, results := range all {
		slices.SortFunc(results, func(a, b result) int { return cmp.Compare(a.rate, b.rate) })
		medianResults = append(medianResults, results[runCount/2])
	}
	return medianResults, nil
}

func printTableHeader() {
	fmt.Println("| Work | Program | Rows/s | CPU s per million | Peak MB | Ratio |\n|---|---|--:|--:|--:|---|")
}

func (r result) printRow(workload, program string, ratios ...string) {
	cpu := ""
	memory := ""
	if r.usage.CPU > 0 {
		cpu = fmt.Sprintf("%.1f", r.usage.CPU.Seconds()*1e6/float64(r.rowCount))
		memory = fmt.Sprint(r.usage.PeakRSS / 1e6)
	}
	fmt.Printf("| %s | %s | %.0f | %s | %s | %s |\n", workload, program, r.rate, cpu, memory,
		strings.Join(ratios, ", "))
}

// formatRatios compares r with baseline.
func (r result) formatRatios(baseline result) []string {
	return []string{
		fmt.Sprintf("%.1f× the rate", r.rate/baseline.rate),
		fmt.Sprintf("1/%.1f of the CPU", baseline.usage.CPU.Seconds()/r.usage.CPU.Seconds()),
		fmt.Sprintf("1/%.0f of the memory", float64(baseline.usage.PeakRSS)/float64(r.usage.PeakRSS)),
	}
}
