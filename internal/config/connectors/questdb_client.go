package connectors

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/walclock/walclock/internal/certs"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/sink/questdb"
)

const (
	questDBConfKey  = "client.conf.string"
	questDBHTTPPort = "9000"
	questDBTCPPort  = "9009"
	tcpTokenMessage = "is a key for QuestDB's TCP port, which acknowledges nothing and is not used: " +
		"give client.conf.string=http::addr=HOST:9000;username=USER;password=PASSWORD; instead"
)

func readQuestDBConnection(k config.Keys, db *questdb.Database) {
	const key = questDBConfKey
	conf := k.String(key, "", "QuestDB's connection string, such as "+
		"`http::addr=localhost:9000;username=admin;password=quest;`. `${NAME}` is an environment "+
		"variable. By default the variable `QDB_CLIENT_CONF`.")
	host := k.String("host", "",
		"QuestDB's host, instead of `client.conf.string`. The TCP port "+
			"9009 is replaced by the HTTP port 9000.")
	usesTLS := k.Bool("tls", false, "With `host`, use HTTPS.")
	insecure := k.Choice("tls.validation.mode", "default", "With `host`, whether the certificate is checked.",
		"default", "insecure") == "insecure"
	k.Ignore("username")
	if k.Verbatim("token", "",
		"Rejected: it is a key for the TCP port. Give credentials in `client.conf.string`.") != "" {
		k.Reject("token", tcpTokenMessage)
	}
	if conf == "" && host == "" && !k.IsRemoteConfig() {
		conf = os.Getenv("QDB_CLIENT_CONF")
		config.RegisterSecrets(key, conf)
	}

	var err error
	switch {
	case conf == "" && host == "":
		k.Reject(key, "is missing: give QuestDB's address, such as http::addr=localhost:9000;")
	case conf == "":
		if usesTLS {
			db.TLS = &tls.Config{InsecureSkipVerify: insecure}
		}
		if err = addQuestDBAddr(db, host, true); err != nil {
			k.Reject("host", "%v", err)
		}
	case host != "" || k.Has("tls") || k.Has("tls.validation.mode") || k.Has("username"):
		k.Reject(key, "cannot be given with host, username, tls or tls.validation.mode: put them in the string")
	default:
		applyQuestDBConf(k, conf, db)
	}
}

// questDBConf is a parsed client.conf.string.
type questDBConf struct {
	*questdb.Database
	usesTLS, skipsVerification bool
	// files are by the settings' names.
	files map[string]string
}

func applyQuestDBConf(k config.Keys, text string, db *questdb.Database) {
	conf, err := parseQuestDBConf(text, k.GetEntry(questDBConfKey).GetVariables(), db)
	if err != nil {
		k.Reject(questDBConfKey, "%v", err)
		return
	}
	if conf.usesTLS {
		source := func(name string) []certs.Source {
			return newFileStore(k, questDBConfKey, k.FullName(questDBConfKey)+" ("+name+")", conf.files[name],
				newStaticSecret(conf.files[name+"_password"]))
		}
		t := certs.TLS{Roots: source("tls_roots"), Identity: source("tls_keystore")}
		if conf.skipsVerification {
			t.Verify = certs.VerifyNone
		}
		k.AddError(t.Check())
		var hosts []string
		for _, addr := range db.Addrs {
			host, _, _ := net.SplitHostPort(addr)
			hosts = append(hosts, host)
		}
		db.TLS = t.NewClientConfig(hosts...)
	}
	if _, isProvided := k.GetEntry(questDBConfKey).GetProvidedValue(); isProvided {
		current := k.GetEntry(questDBConfKey).NewResolver()
		variables := k.GetEntry(questDBConfKey).GetVariables()
		db.GetCredentials = func() (password, token string) {
			if text, err := current(); err == nil {
				if now, err := parseQuestDBConf(config.Unquote(text), variables, &questdb.Database{}); err == nil {
					return now.Password, now.Token
				}
			}
			return db.Password, db.Token // the file may be in the middle of being replaced
		}
	}
}

var (
	// confSetting matches name=value; in which ;; is one semicolon.
	confSetting  = regexp.MustCompile(`^\s*(\w+)\s*=((?:;;|[^;])*)(?:;|$)\s*`)
	confVariable = regexp.MustCompile(`\$\$|\$\{\w+\}`)

	// ignoredConfSettings tune the buffers and retries of QuestDB's own client.
	ignoredConfSettings = []string{
		"auto_flush", "auto_flush_rows", "auto_flush_interval", "auto_flush_bytes", "retry_timeout",
		"request_min_throughput",
		"init_buf_size", "max_buf_size", "max_name_len", "protocol_version", "auth_timeout", "max_backoff_millis",
	}
)

// parseQuestDBConf never quotes a value in an error, as it may be part of a password.
func parseQuestDBConf(text string, variables config.Variables, db *questdb.Database) (questDBConf, error) {
	conf := questDBConf{Database: db, files: map[string]string{}}
	text, err := expandConfVariables(text, variables)
	if err == nil {
		err = conf.parse(text)
	}
	return conf, err
}

func (c *questDBConf) parse(conf string) error {
	scheme, rest, _ := strings.Cut(conf, "::")
	scheme = strings.ToLower(strings.TrimSpace(scheme))
	if !slices.Contains([]string{"http", "https", "tcp", "tcps"}, scheme) {
		return errors.New("must start with http:: or https::, as in http::addr=localhost:9000")
	}
	c.usesTLS = strings.HasSuffix(scheme, "s")
	tcp := strings.HasPrefix(scheme, "tcp")
	for n := 1; rest != ""; n++ {
		match := confSetting.FindStringSubmatch(rest)
		if match == nil {
			return fmt.Errorf("has no name=value as its setting number %d: write a semicolon inside a value as ;;", n)
		}
		rest = rest[len(match[0]):]
		if err := c.applySetting(strings.ToLower(match[1]), strings.ReplaceAll(match[2], ";;", ";"), tcp); err != nil {
			return fmt.Errorf("setting number %d %w", n, err)
		}
	}
	switch {
	case len(c.Addrs) == 0:
		return errors.New("has no addr: add addr=HOST:9000")
	case c.Token != "" && c.Password != "":
		return errors.New("has both a token and a password: keep one of them")
	}
	return nil
}

func expandConfVariables(conf string, variables config.Variables) (expanded string, err error) {
	expanded = confVariable.ReplaceAllStringFunc(conf, func(variable string) string {
		if variable == "$$" {
			return "$"
		}
		value, cause := variables(strings.Trim(variable, "${}"))
		if cause != nil {
			err = fmt.Errorf("holds %s, and %w", variable, cause)
		}
		return value
	})
	return expanded, err
}

func (c *questDBConf) applySetting(name, verbatim string, tcp bool) error {
	switch value := config.Unquote(verbatim); {
	case name == "addr":
		for addr := range strings.SplitSeq(value, ",") {
			if err := addQuestDBAddr(c.Database, addr, tcp); err != nil {
				return err
			}
		}
	case name == "username" || name == "user":
		c.Username = value
	case name == "password" || name == "pass":
		c.Password = verbatim
	case strings.HasPrefix(name, "token") && tcp:
		return errors.New(tcpTokenMessage)
	case name == "token":
		c.Token = value
	case name == "request_timeout":
		millis, err := strconv.ParseUint(value, 10, 31)
		c.Timeout = time.Duration(millis) * time.Millisecond
		if err != nil {
			return errors.New("(request_timeout) must be a number of milliseconds")
		}
	case strings.HasPrefix(name, "tls_"):
		return c.applyTLSSetting(name, value)
	case !slices.Contains(ignoredConfSettings, name):
		return errors.New("is not known: use addr, username, password, token, tls_verify, tls_roots or request_timeout")
	}
	return nil
}

func (c *questDBConf) applyTLSSetting(name, value string) error {
	switch store := strings.TrimSuffix(name, "_password"); {
	case !c.usesTLS:
		return errors.New("is about TLS, so the string must have https:: at its start")
	case name == "tls_verify" && (strings.EqualFold(value, "on") || strings.EqualFold(value, "unsafe_off")):
		c.skipsVerification = !strings.EqualFold(value, "on")
	case store == "tls_roots" || store == "tls_keystore":
		c.files[name] = value
	default:
		return errors.New("must be tls_verify=on, tls_verify=unsafe_off, tls_roots=FILE or tls_keystore=FILE")
	}
	return nil
}

func addQuestDBAddr(db *questdb.Database, addr string, tcp bool) error {
	addr = strings.TrimSpace(addr)
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		host = strings.Trim(addr, "[]")
	}
	port = cmp.Or(port, questDBHTTPPort)
	if tcp && port == questDBTCPPort {
		port = questDBHTTPPort
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" || strings.ContainsAny(host, "/@?# ") {
		return errors.New("must be HOST or HOST:PORT")
	}
	db.Addrs = append(db.Addrs, net.JoinHostPort(host, port))
	return nil
}
