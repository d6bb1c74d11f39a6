package converter

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/walclock/walclock/internal/errs"
)

const (
	registryTimeout = 30 * time.Second
	// maxReferences limits the schemas that one schema may reference, directly or indirectly.
	maxReferences = 256
	// errorSchemaNotFound is the registry's code for an unknown ID or text.
	errorSchemaNotFound = 40403
)

// registryClient is a schema registry client. It keeps no connection open, since it makes one request for each schema.
type registryClient struct {
	Registry
	part RecordPart
}

// SetupError is a fatal configuration error that occurs while a record is read. Every record would fail in the same
// way.
type SetupError struct{ *errs.FatalError }

func (f SetupError) Unwrap() error { return f.FatalError }

func (c *registryClient) newClient() (*sr.Client, error) {
	user := c.User
	password := c.Password
	token := c.BearerToken
	if c.GetCredentials != nil {
		var err error
		user, password, token, err = c.GetCredentials()
		if err != nil {
			return nil, err
		}
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.TLS, DisableKeepAlives: true}
	options := []sr.ClientOpt{
		sr.URLs(c.URLs...), sr.UserAgent("walclock"), sr.BearerToken(token),
		sr.HTTPClient(&http.Client{Transport: transport, Timeout: registryTimeout}),
	}
	if user != "" {
		options = append(options, sr.BasicAuth(user, password))
	}
	client, err := sr.NewClient(options...)
	if err != nil || len(c.URLs) == 0 {
		return nil, SetupError{
			errs.RegistryURLInvalid.Errorf("no schema registry URL is configured").
				WithRemedy("set %s.converter.schema.registry.url", c.part),
		}
	}
	return client, nil
}

func (c *registryClient) registerSchema(ctx context.Context, subject, text string) (uint32, error) {
	client, err := c.newClient()
	if err != nil {
		return 0, err
	}
	var id int
	if c.DisableAutoRegister {
		var found sr.SubjectSchema
		found, err = client.LookupSchema(ctx, subject, sr.Schema{Schema: text})
		id = found.ID
	} else {
		id, err = client.RegisterSchema(ctx, subject, sr.Schema{Schema: text}, -1, -1)
	}
	responseErr, _ := errors.AsType[*sr.ResponseError](err)
	switch {
	case err == nil:
		return uint32(id), nil
	case responseErr == nil:
	case responseErr.StatusCode == http.StatusConflict:
		return 0, errs.RegistrySchemaIncompatible.Errorf(
			"the new schema of subject %s is incompatible with an earlier version",
			subject).
			WithRemedy("change that subject's compatibility level, or delete its earlier versions")
	case responseErr.StatusCode == http.StatusNotFound && responseErr.ErrorCode > http.StatusNotFound &&
		c.DisableAutoRegister:
		return 0, errs.RegistrySchemaNotRegistered.Errorf("this schema is not registered under subject %s", subject).
			WithRemedy("set %s.converter.auto.register.schemas=true, or register %s", c.part, text)
	}
	return 0, c.classifyError(err)
}

// fetchSchemas returns the texts that a schema refers to, and then its own.
func (c *registryClient) fetchSchemas(ctx context.Context, id uint32) ([]string, error) {
	client, err := c.newClient()
	if err != nil {
		return nil, err
	}
	schema, err := client.SchemaByID(ctx, int(id))
	if responseErr, ok := errors.AsType[*sr.ResponseError](err); ok && responseErr.ErrorCode == errorSchemaNotFound {
		return nil, errs.RegistrySchemaNotFound.Errorf("the schema registry has no schema %d", id).
			WithRemedy("set %s.converter.schema.registry.url to the registry that the producer uses", c.part)
	}
	if err != nil {
		return nil, c.classifyError(err)
	}
	if schema.Type != sr.TypeAvro {
		return nil, errs.AvroSchemaUnsupported.Errorf("the registered schema has type %s, expected AVRO", schema.Type)
	}
	return c.fetchReferences(ctx, client, schema, map[sr.SchemaReference]bool{})
}

func (c *registryClient) fetchReferences(
	ctx context.Context, client *sr.Client, schema sr.Schema, visited map[sr.SchemaReference]bool,
) ([]string, error) {
	var texts []string
	for _, reference := range schema.References {
		if visited[reference] {
			continue
		}
		visited[reference] = true
		if len(visited) > maxReferences {
			return nil, newAvroSchemaError(fmt.Sprintf("refers to more than %d others", maxReferences))
		}
		referenced, err := client.SchemaByVersion(ctx, reference.Subject, reference.Version)
		if err != nil {
			return nil, c.classifyError(err)
		}
		referencedTexts, err := c.fetchReferences(ctx, client, referenced.Schema, visited)
		if err != nil {
			return nil, err
		}
		texts = append(texts, referencedTexts...)
	}
	return append(texts, schema.Schema), nil
}

// classifyError returns a [SetupError] if a retry cannot fix err, and otherwise a retryable error.
func (c *registryClient) classifyError(err error) error {
	if certificateErr, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return SetupError{
			errs.RegistryCertificateUntrusted.Errorf("the schema registry's certificate is not trusted: %w",
				certificateErr.Err).
				WithRemedy("add its certificate authority to %s.converter.schema.registry.ssl.truststore.location",
					c.part),
		}
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return SetupError{
			errs.RegistryURLInvalid.Errorf("the schema registry does not use TLS").
				WithRemedy("start %s.converter.schema.registry.url with http://", c.part),
		}
	}
	responseErr, ok := errors.AsType[*sr.ResponseError](err)
	switch {
	case !ok || responseErr.StatusCode >= 500 || responseErr.StatusCode == http.StatusTooManyRequests ||
		responseErr.StatusCode == http.StatusRequestTimeout:
		return fmt.Errorf("schema registry: %w", err)
	case responseErr.StatusCode == http.StatusUnauthorized || responseErr.StatusCode == http.StatusForbidden:
		return SetupError{
			errs.RegistryAuthFailed.Errorf("the schema registry rejects the credentials (HTTP %d)",
				responseErr.StatusCode).MarkAuthFailure().
				WithRemedy("check %s.converter.basic.auth.user.info, and that user's permissions", c.part),
		}
	default:
		return SetupError{
			errs.RegistryRequestRejected.Errorf("the schema registry rejects %s %s (HTTP %d): %.300s",
				responseErr.Method, responseErr.URL,
				responseErr.StatusCode, responseErr.Message).
				WithRemedy("check %s.converter.schema.registry.url", c.part),
		}
	}
}

// CheckRegistries sends a request to each schema registry of the formats, and returns the errors. It registers nothing.
func (f Formats) CheckRegistries(ctx context.Context) error {
	var failures []error
	for i, part := range RecordParts {
		if f.ForPart(i).Kind != Avro {
			continue
		}
		c := &registryClient{Registry: f.ForPart(i).Registry, part: part}
		client, err := c.newClient()
		if err == nil {
			// Only the response's status matters, not its body.
			if _, responseErr := client.Subjects(ctx); responseErr != nil &&
				!errors.As(responseErr, new(*json.UnmarshalTypeError)) {
				err = c.classifyError(responseErr)
			}
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
