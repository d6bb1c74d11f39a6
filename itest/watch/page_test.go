package watch

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/walclock/walclock/internal/progress"
	"github.com/walclock/walclock/itest/servers"
)

const hasNoHorizontalOverflow = "document.documentElement.scrollWidth <= document.documentElement.clientWidth"

func TestPage_ShowsAndControlsPipeline(t *testing.T) {
	t.Parallel()
	const markup = "<img src=x onerror=alert(1)>"
	kafka := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	target := servers.NewTargetPostgresDatabase(t)
	source.Exec(t,
		`CREATE TABLE "`+markup+`" (id int PRIMARY KEY); INSERT INTO "`+markup+`" VALUES (1); `+oneRowTableSQL)
	d := startWorker(t, map[string]string{"bootstrap.servers": kafka.Addr}, source.SourceConfig(kafka.Prefix),
		newSinkConfig("a sink #1", target, kafka.Prefix+".*"))
	b := openBrowser(t, d.url)
	b.waitUntilContains("location.pathname", "/ui/")
	b.waitUntilText("#tables", markup, "public.t", "a sink #1", "done")
	b.waitUntilText("#headline", "Up to date")
	b.waitUntilText("#pipeline", source.Name, "of WAL retained", kafka.Prefix+".public.t", "a sink #1")
	b.waitUntilTrue(`document.querySelectorAll("#edges path").length === 2`)
	b.waitUntilTrue(`["#rate path", "#lag path"].every((line) => document.querySelector(line).getTotalLength() > 0)`)

	b.click(`[aria-label="Pause a sink #1"]`)
	b.waitUntilText("#headline", "a sink #1 is paused")
	source.Exec(t, "INSERT INTO t VALUES (2)")
	d.waitUntilView(postgres, "paused and lagging", func(v progress.View) bool {
		return v.State == progress.Paused && isLagging(v)
	})
	if rowCount := target.QueryValue(t, "SELECT count(*) FROM t"); rowCount != "1" {
		t.Errorf("the paused sink's target has %s rows, expected 1", rowCount)
	}
	b.saveScreenshot("paused")
	b.click(`[aria-label="Resume a sink #1"]`)
	d.waitUntilIdle(postgres, 3)

	target.Exec(t, `ALTER TABLE "`+markup+`" ADD CONSTRAINT small CHECK (id < 2)`)
	source.Exec(t, `INSERT INTO "`+markup+`" VALUES (2)`)
	b.waitUntilText("#headline", "a sink #1 has failed")
	b.waitUntilText("#problems .cause", markup)
	b.waitUntilTrue(`document.querySelector("#problems .remedy").innerText.length > 0`)
	b.waitUntilTrue(`document.querySelector("main img") === null`)
	b.waitUntilTrue(`performance.getEntriesByType("resource").every((entry) => entry.name.startsWith(location.origin))`)
	b.setColorScheme("dark")
	b.waitUntilContains("getComputedStyle(document.body).backgroundColor", "rgb(17, 21, 20)")
	b.saveScreenshot("failed-dark")
	b.runActions(chromedp.EmulateViewport(360, 740))
	b.waitUntilTrue(hasNoHorizontalOverflow)
	b.saveScreenshot("failed-phone")
	target.Exec(t, `ALTER TABLE "`+markup+`" DROP CONSTRAINT small`)
	b.click(`[aria-label="Restart a sink #1"]`)
	b.waitUntilText("#headline", "Up to date")

	d.Stop()
	b.waitUntilText("#headline", "walclock does not respond")
}

func TestPage_FiltersThousandTables(t *testing.T) {
	t.Parallel()
	kafka := servers.NewKafkaBroker(t)
	source := servers.NewPostgresDatabase(t)
	source.Exec(t, `DO $$ BEGIN FOR i IN 1..1000 LOOP
		EXECUTE format('CREATE TABLE t%s (id int); ALTER TABLE t%1$s REPLICA IDENTITY FULL', i); COMMIT; END LOOP;
			END $$`)
	d := startWorker(t, map[string]string{"bootstrap.servers": kafka.Addr},
		servers.MergeSettings(source.SourceConfig(kafka.Prefix), map[string]string{
			"transforms":                 "one",
			"transforms.one.type":        "RegexRouter",
			"transforms.one.regex":       ".*",
			"transforms.one.replacement": kafka.Prefix,
		}))
	b := openBrowser(t, d.url+"/ui/")
	b.waitUntilText("#table-count", "25 of 1,000")
	b.waitUntilText("#headline", "Up to date")
	source.Exec(t, "INSERT INTO t777 VALUES (1)")
	b.waitUntilText("#tables tr:first-child", "public.t777")
	b.saveScreenshot("thousand")
	b.click("#more")
	b.waitUntilText("#table-count", "100 of 1,000")
	b.runActions(chromedp.SendKeys(chromedp.CSS("#filter"), " T999"), chromedp.EmulateViewport(360, 740))
	b.waitUntilText("#table-count", "1 of 1,000")
	b.waitUntilText("#tables", "public.t999")
	b.waitUntilTrue(hasNoHorizontalOverflow)
}
