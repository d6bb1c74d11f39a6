package connectors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/walclock/walclock/internal/certs"
	"github.com/walclock/walclock/internal/config"
	"github.com/walclock/walclock/internal/errs"
	"github.com/walclock/walclock/internal/secret"
)

const (
	extensionPrefix  = "extension_"
	tokenEndpointKey = "sasl.oauthbearer.token.endpoint.url"
	// tokenCacheDuration lets the connections that a client opens together share one token.
	tokenCacheDuration = 10 * time.Second
)

type oauthKeys struct {
	endpoint, handler, clientID, scope string
	clientSecret                       secretFunc
}

func readOAuthKeys(k config.Keys) oauthKeys {
	k.Ignore("sasl.oauthbearer.*.claim.name", "sasl.oauthbearer.header.urlencode", "sasl.oauthbearer.method")
	return oauthKeys{
		endpoint: k.String(tokenEndpointKey, "",
			"OAUTHBEARER: the token endpoint for client credentials, or "+
				"`file:PATH` of a token."),
		handler: k.String("sasl.login.callback.handler.class", "",
			"OAUTHBEARER: Kafka's own OAuthBearerLoginCallbackHandler, which need not be named."),
		clientID: k.String("sasl.oauthbearer.client.credentials.client.id", "",
			"OAUTHBEARER: instead of `clientId` in `sasl.jaas.config`."),
		clientSecret: k.Credential("sasl.oauthbearer.client.credentials.client.secret",
			"OAUTHBEARER: instead of `clientSecret` in `sasl.jaas.config`."),
		scope: k.String("sasl.oauthbearer.scope", "", "OAUTHBEARER: instead of `scope` in `sasl.jaas.config`."),
	}
}

func (o oauthKeys) buildMechanism(k config.Keys, options func() (map[string]string, error)) sasl.Mechanism {
	if o.handler != "" && !strings.HasSuffix(strings.ToLower(o.handler), "oauthbearerlogincallbackhandler") {
		k.Reject("sasl.login.callback.handler.class", "is %q: walclock runs no Java classes, so remove it and give %s",
			o.handler, tokenEndpointKey)
	}
	given, err := options()
	k.AddError(err)
	var token func(context.Context, map[string]string) (string, error)
	switch address, _ := url.Parse(o.endpoint); {
	case address != nil && address.Scheme == "file":
		token = newTokenFileReader(k, cmp.Or(address.Path, address.Opaque))
	case address != nil && address.Host != "" && (address.Scheme == "https" || address.Scheme == "http"):
		_, cause := o.buildCredentials(given)
		if err == nil && cause != nil {
			k.Reject(jaasKey, "%v%s", cause, describeMissingCredentials(k))
		}
		transport := &http.Transport{
			Proxy:             http.ProxyFromEnvironment,
			DisableKeepAlives: true,
			TLSClientConfig:   readTokenEndpointTLS(k, given).NewClientConfig(address.Hostname()),
		}
		token = (&tokenEndpoint{
			oauthKeys: o, client: &http.Client{Transport: transport, Timeout: 30 * time.Second},
		}).getToken
	default:
		k.Reject(tokenEndpointKey, "must be an https:// or file: URL for OAUTHBEARER%s",
			describeMissingCredentials(k))
	}
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		given, err := options()
		if err != nil {
			return oauth.Auth{}, err
		}
		auth := oauth.Auth{Extensions: map[string]string{}}
		for name, value := range given {
			if name, ok := strings.CutPrefix(name, extensionPrefix); ok {
				auth.Extensions[name] = value
			}
		}
		auth.Token, err = token(ctx, given)
		secret.Register(auth.Token)
		return auth, err
	})
}

func newTokenFileReader(k config.Keys, path string) func(context.Context, map[string]string) (string, error) {
	read := k.GetEntry(tokenEndpointKey).NewFileReader()
	name := k.FullName(tokenEndpointKey)
	token := func(context.Context, map[string]string) (string, error) {
		data, err := read(path)
		if err != nil {
			return "", fmt.Errorf("%s %w", name, err)
		}
		return strings.TrimSpace(string(data)), nil
	}
	_, err := token(context.Background(), nil)
	k.AddError(err)
	return token
}

// readTokenEndpointTLS reads the ssl.* options of the login module, where Kafka takes those for the token endpoint.
func readTokenEndpointTLS(k config.Keys, options map[string]string) certs.TLS {
	prefix := k.FullName(jaasKey) + " option "
	values := map[string]string{}
	for name, value := range options {
		if strings.HasPrefix(name, "ssl.") {
			values[prefix+name] = value
		}
	}
	var remoteValues map[string]string
	if k.GetEntry(jaasKey).IsRemote() {
		remoteValues = values
	}
	host := &config.HostAccess{Paths: config.LoadHostAccess(k).Paths}
	inner := config.NewRemoteKeys(values, remoteValues, host).WithPrefix(prefix)
	t := readTLS(inner)
	k.AddError(inner.Err())
	return t
}

func (o oauthKeys) buildCredentials(options map[string]string) (clientcredentials.Config, error) {
	own, err := o.clientSecret()
	c := clientcredentials.Config{
		TokenURL:  o.endpoint,
		AuthStyle: oauth2.AuthStyleInHeader,
		Scopes:    strings.Fields(cmp.Or(o.scope, options["scope"])),
		ClientID:  cmp.Or(o.clientID, options["clientid"]), ClientSecret: cmp.Or(own, options["clientsecret"]),
	}
	if err == nil && (c.ClientID == "" || c.ClientSecret == "") {
		err = errors.New("must give a clientId and a clientSecret for OAUTHBEARER")
	}
	return c, err
}

type tokenEndpoint struct {
	oauthKeys
	client *http.Client

	mutex       sync.Mutex
	cachedToken string
	cacheExpiry time.Time
}

func (e *tokenEndpoint) getToken(ctx context.Context, options map[string]string) (string, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if time.Now().Before(e.cacheExpiry) {
		return e.cachedToken, nil
	}
	credentials, err := e.buildCredentials(options)
	if err != nil {
		return "", err
	}
	token, err := credentials.Token(context.WithValue(ctx, oauth2.HTTPClient, e.client))
	// The library's message holds the reply, which may repeat the request.
	if response, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		if status := response.Response.StatusCode; status >= 500 || status == http.StatusTooManyRequests {
			return "", fmt.Errorf("the token endpoint returned %d", status)
		}
		return "", errs.KafkaTokenRejected.Errorf("the token endpoint returned %d %.40s", response.Response.StatusCode,
			response.ErrorCode).
			MarkAuthFailure().
			WithRemedy("check %s, and the client's ID, secret and scope", tokenEndpointKey)
	}
	if err != nil {
		return "", fmt.Errorf("get a token: %w", err)
	}
	reuse := tokenCacheDuration
	if !token.Expiry.IsZero() {
		reuse = min(reuse, time.Until(token.Expiry)/2)
	}
	e.cachedToken = token.AccessToken
	e.cacheExpiry = time.Now().Add(reuse)
	return e.cachedToken, nil
}
