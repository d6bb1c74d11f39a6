package watch

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/walclock/walclock/itest/servers"
)

var screenshotDirectory = flag.String("screenshots", "", "save screenshots of the page in this `directory`")

// findChromium returns the path of the browser on PATH, and installs Debian's package if there is none.
var findChromium = sync.OnceValues(func() (string, error) {
	for _, name := range []string{"chromium", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	for _, arguments := range [][]string{
		{"update"}, {"install", "--yes", "--no-install-recommends", "chromium", "fonts-dejavu-core"},
	} {
		install := exec.Command("apt-get", append([]string{"-o", "DPkg::Lock::Timeout=300"}, arguments...)...)
		install.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
		if output, err := install.CombinedOutput(); err != nil {
			return "", fmt.Errorf("install Chromium and add it to PATH; apt-get failed: %w\n%s", err, output)
		}
	}
	return exec.LookPath("chromium")
})

// browser is a tab of a headless Chromium. A script exception or a Content Security Policy violation fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, url string) *browser {
	path, err := findChromium()
	servers.Must(t, err)
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun,
		chromedp.StartTimeout(servers.DefaultTimeout),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium requires this flag as root
	}
	for _, feature := range []string{"quic", "background-networking", "component-update", "sync", "dev-shm-usage"} {
		options = append(options, chromedp.Flag("disable-"+feature, true))
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var consoleReader sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		consoleReader.Wait()
	})
	messages := chromedp.Console(ctx)
	consoleReader.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Type == "error" && m.Source != "network" {
				t.Errorf("browser console error: %s", m)
			}
		}
	})
	b := &browser{t, ctx}
	b.runActions(chromedp.EmulateViewport(1200, 900), chromedp.Navigate(url))
	return b
}

func (b *browser) runActions(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, servers.DefaultTimeout)
	defer cancel()
	servers.Must(b.t, chromedp.Do(ctx, actions...))
}

// waitUntilContains waits until the string value of the JavaScript expression contains all substrings.
func (b *browser) waitUntilContains(expression string, substrings ...string) {
	b.t.Helper()
	servers.WaitUntil(b.t, func() error {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		for _, substring := range substrings {
			if err == nil && !strings.Contains(text, substring) {
				err = fmt.Errorf("%s is %q, expected it to contain %q", expression, text, substring)
			}
		}
		return err
	})
}

func (b *browser) waitUntilText(selector string, substrings ...string) {
	b.t.Helper()
	b.waitUntilContains("document.querySelector("+strconv.Quote(selector)+")?.innerText", substrings...)
}

func (b *browser) waitUntilTrue(expression string) {
	b.t.Helper()
	b.waitUntilContains(expression, "true")
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.runActions(chromedp.Click(chromedp.CSS(selector)))
}

func (b *browser) setColorScheme(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	servers.Must(b.t, err)
}

func (b *browser) saveScreenshot(name string) {
	b.t.Helper()
	if *screenshotDirectory != "" {
		screenshot, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		servers.Must(b.t, err)
		servers.Must(b.t, os.WriteFile(filepath.Join(*screenshotDirectory, name+".png"), screenshot, 0o644))
	}
}
