package cfntools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfnmeta"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source/cfn"
)

// An Origin says where to get a resource's metadata. Without keys, the newest local copy is read.
type Origin struct {
	// Stack is a name or an ARN.
	Stack    string
	Resource string
	Keys     cfnmeta.Keys
	// KeyFile, if it is not "", comes before Keys.
	KeyFile string
	// URL is the cfn API's, in place of the one that the server was given.
	URL string
}

// GetMetadata returns a resource's metadata as one line of JSON, or the part of it that query names. It returns
// "" if the metadata has nothing there, which is no failure.
func (t *Tools) GetMetadata(ctx context.Context, origin Origin, query string) (string, error) {
	if origin.Stack == "" || origin.Resource == "" {
		return "", errors.New("the names of the stack and the resource must not be empty")
	}

	origin, err := t.withKeys(origin)
	if err != nil {
		return "", err
	}

	metadata, err := t.retrieve(ctx, origin)
	if err != nil {
		return "", err
	}
	if origin.Keys.Complete() {
		t.warnIfUncached(t.save(origin.Resource, metadata))
	}

	value := cfnmeta.Query(metadata, query)
	if !value.IsSet() {
		t.Log.Warn(fmt.Sprintf("the metadata has nothing at %q", query))

		return "", nil
	}

	return value.Line(), nil
}

// warnIfUncached logs a failed write to the cache. The metadata is used all the same.
func (t *Tools) warnIfUncached(err error) {
	if err != nil {
		t.Log.Warn("the metadata cannot be cached, so a later run without keys may read an older copy: " + err.Error())
	}
}

func (t *Tools) retrieve(ctx context.Context, origin Origin) (jsondoc.Value, error) {
	if origin.Keys.Complete() {
		return t.ask(ctx, t.apiFor(origin), origin.Stack, origin.Resource)
	}

	metadata, path, err := t.newest(ctx, origin.Resource)
	if errors.Is(err, cfnmeta.ErrNone) {
		return metadata, problem.New(problem.NotFound, "%w", err).
			WithFix("give -s, -r, --access-key and --secret-key to ask Heat, or check that cloud-init has run")
	}
	t.Log.Debug("no keys were given, so the metadata is read from " + path)

	if others := t.store.Resources(); origin.Resource == "" && t.store.Own() == "" && len(others) > 0 {
		t.Log.Warn(fmt.Sprintf("the copies of %q are not known to be this server's, so %s is read; "+
			"if one is, name it with -r", others, path))
	}

	return metadata, err
}

// withKeys returns origin with the keys from its KeyFile, and masks the secret from then on.
func (t *Tools) withKeys(origin Origin) (Origin, error) {
	if origin.KeyFile != "" {
		keys, err := cfnmeta.ReadKeys(origin.KeyFile)
		if err != nil {
			return Origin{}, err
		}
		origin.Keys = keys
	}
	t.maskSecret(origin.Keys.Secret)

	if !origin.Keys.Complete() && origin.Keys != (cfnmeta.Keys{}) {
		t.Log.Warn("only one of --access-key and --secret-key is given, so Heat is not asked")
	}

	return origin, nil
}

func (t *Tools) apiFor(origin Origin) *cfn.Source {
	return cfn.New(cfn.Options{
		URL:              cmp.Or(cfn.EndpointAt(origin.URL), t.cfg.CFN.URL, t.bootURL()),
		HintFile:         t.cfg.CFN.Hint,
		Fallbacks:        t.cfg.CFN.Fallbacks,
		Stack:            origin.Stack,
		AccessKey:        origin.Keys.Access,
		SecretKey:        origin.Keys.Secret,
		SignatureVersion: t.cfg.CFN.SignatureVersion,
		Client:           t.client,
		Log:              t.Log,
	})
}

// bootURL returns the API's URL on a server that takes software deployments, to which Heat gives no hint file.
func (t *Tools) bootURL() string {
	if _, err := os.Stat(t.cfg.CFN.Hint); err == nil {
		return ""
	}

	boot, _ := t.store.Read(t.store.BootFile()) // without it, the error is about the hint file

	return boot.Get(config.MetadataKey, cfn.Name, "metadata_url").Text()
}

func (t *Tools) ask(ctx context.Context, api *cfn.Source, stack, resource string) (jsondoc.Value, error) {
	if stack == "" || resource == "" {
		return jsondoc.Value{}, errors.New("keys were given, so Heat is asked, and that needs --stack and --resource")
	}

	metadata, err := api.Metadata(t.retrying(ctx), resource)
	if err == nil {
		return metadata, nil
	}

	// The source's own fixes for these name the agent's settings.
	failure := problem.New(problem.CodeOf(err), "cannot get the metadata of %q: %w", resource, err)
	switch failure.Code {
	case problem.CredentialsRefused:
		failure.Fix = "check the keys, and that the front end preserves Host"
	case problem.Forbidden:
		failure.Fix = "list the resource in the AllowedResources of the user's OS::Heat::AccessPolicy"
	case problem.NotFound:
		failure.Fix = "check the names of the stack and the resource, and that the API's URL ends in /v1/"
	case problem.UnknownCA:
		failure.Fix = "start the user script with what `os-collect-config trust embed --format script CA.pem` prints"
	}

	return jsondoc.Value{}, failure
}
