package connectors

import (
	"slices"
	"strings"
	"testing"

	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/sink/reader"
)

func TestReadConsumer_AcceptsValueVariants(t *testing.T) {
	k := config.NewKeys(map[string]string{
		"topics": ` "a.b, c ,"`, "topics.regex": "", "walclock.consistency": "KEY ", "errors.tolerance": "All",
		"errors.deadletterqueue.topic.name": "'dead'", "errors.log.enable": "true",
	})
	cfg := readConsumer(k)
	deadLetters := reader.DeadLetterConfig{Topic: "dead", ReplicationFactor: -1, ContextHeaders: true}
	if err := k.Err(); err != nil || !slices.Equal(cfg.Topics, []string{"a.b", "c"}) || !cfg.ByKey ||
		cfg.DeadLetters != deadLetters {
		t.Fatalf("got %+v, %v", cfg, err)
	}
	if cfg := readConsumer(config.NewKeys(map[string]string{"topics.regex": `shop\..*`})); !cfg.Pattern("shop.a") ||
		cfg.Pattern("myshop.a") {
		t.Fatal("the pattern does not match whole names")
	}
	if cfg := readConsumer(config.NewKeys(map[string]string{
		"topics": "a", "errors.deadletterqueue.topic.name": "dead",
	})); cfg.DeadLetters.Topic != "" {
		t.Fatal("bad records are skipped without errors.tolerance=all")
	}
}

func TestReadConsumer_RejectsInvalidConfig(t *testing.T) {
	for expected, values := range map[string]map[string]string{
		"topics is missing":      {},
		"keep one":               {"topics": "a", "topics.regex": "b"},
		"as topics.regex":        {"topics": "shop.*"},
		"silently drop":          {"topics": "a", "errors.tolerance": "all"},
		"is among the topics":    {"topics": "a", "errors.tolerance": "all", "errors.deadletterqueue.topic.name": "a"},
		"shared among processes": {"walclock.log": "shop", "walclock.consistency": "key"},
	} {
		k := config.NewKeys(values)
		readConsumer(k)
		if k.Err() == nil || !strings.Contains(k.Err().Error(), expected) {
			t.Errorf("%v returned %v, expected %q", values, k.Err(), expected)
		}
	}
}
