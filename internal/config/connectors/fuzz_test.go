package connectors

import (
	"strings"
	"testing"

	"github.com/walclock/walclock/sink/questdb"
)

func FuzzQuestDBConfString(f *testing.F) {
	f.Add("https::addr=q:9000;username=u;tls_verify=unsafe_off;request_timeout=100;")
	f.Add("http::addr=${Q};token=a;;b")
	f.Fuzz(func(t *testing.T, text string) {
		_, err := parseQuestDBConf(text+";password=hush4hush;", func(string) (string, error) { return "q", nil },
			new(questdb.Database))
		if err != nil && strings.Contains(err.Error(), "hush4hush") && !strings.Contains(text, "hush4hush") {
			t.Errorf("the message holds the password: %v", err)
		}
	})
}
