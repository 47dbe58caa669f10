package catalog

import (
	"fmt"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/cfn"
	"github.com/oscollectconfig/os-collect-config/internal/source/heat"
	"github.com/oscollectconfig/os-collect-config/internal/source/request"
	"github.com/oscollectconfig/os-collect-config/internal/source/zaqar"
)

func cfnKind() Kind {
	return Kind{
		Name:     cfn.Name,
		Role:     Transport,
		Original: true,
		Describe: func(c *config.Config) Description {
			return Description{
				Needs:            []string{"stack_name", "path", "access_key_id", "secret_access_key"},
				Mentioned:        c.CFN.URL != "",
				Identity:         fmt.Sprint(c.CFN.URL, " ", c.CFN.Stack, c.CFN.Paths),
				ResourceSettings: map[string]string{"stack_name": c.CFN.Stack, "access_key_id": c.CFN.AccessKey},
				Names:            []string{c.CFN.Stack, firstResource(c.CFN.Paths), c.CFN.AccessKey},
				Credential:       c.CFN.SecretKey,
				Settings:         fmt.Sprintf("%#v", c.CFN),
				DeploymentKeys:   c.CFN.DeploymentKeys,
				Timeout:          c.CFN.Timeout.Duration(),
				CA:               c.CFN.CA,
			}
		},
		New: func(parts Parts) source.Source { return newCFN(parts) },
	}
}

// firstResource returns the resource of the first path, which is the server itself.
func firstResource(paths []string) string {
	if len(paths) == 0 {
		return ""
	}

	resource, _, _ := strings.Cut(paths[0], ".")

	return resource
}

func newCFN(parts Parts) *cfn.Source {
	c := parts.Config.CFN

	return cfn.New(cfn.Options{
		URL:              c.URL,
		HintFile:         c.Hint,
		Fallbacks:        c.Fallbacks,
		Stack:            c.Stack,
		Paths:            c.Paths,
		AccessKey:        c.AccessKey,
		SecretKey:        c.SecretKey,
		SignatureVersion: c.SignatureVersion,
		Client:           parts.Client,
		Log:              parts.Log,
	})
}

// CFNEndpoints returns the URLs that the [cfn] key is configured for.
func CFNEndpoints(cfg *config.Config) []string { return newCFN(Parts{Config: cfg}).Endpoints() }

func heatKind() Kind {
	return Kind{
		Name:     heat.Name,
		Role:     Transport,
		Original: true,
		Describe: func(c *config.Config) Description {
			return Description{
				Needs:            append(loginKeys(), "stack_id", "resource_name"),
				Identity:         fmt.Sprintln(c.Heat.AuthURL, c.Heat.StackID, c.Heat.Resource),
				ResourceSettings: map[string]string{"stack_id": c.Heat.StackID, "resource_name": c.Heat.Resource},
				Names:            []string{c.Heat.StackID, c.Heat.Resource},
				Credential:       c.Heat.Password,
				Settings:         fmt.Sprintf("%#v", c.Heat),
				DeploymentKeys:   c.DeploymentKeys,
				Timeout:          c.Heat.Timeout.Duration(),
			}
		},
		New: func(parts Parts) source.Source {
			c := parts.Config.Heat
			resource := openstack.Resource{Stack: c.StackID, Name: c.Resource}

			return heat.New(newSession(c.Login, parts.Client), resource)
		},
	}
}

func requestKind() Kind {
	return Kind{
		Name:       request.Name,
		Role:       Transport,
		Lags:       true,
		Unverified: true,
		Original:   true,
		Describe: func(c *config.Config) Description {
			// A new signature for the same object is the same resource.
			object, _, _ := strings.Cut(c.Request.URL, "temp_url_")

			return Description{
				Needs:            []string{"metadata_url"},
				Identity:         object,
				ResourceSettings: map[string]string{"metadata_url": c.Request.URL},
				Names:            []string{object},
				Credential:       object,
				Settings:         fmt.Sprintf("%#v", c.Request),
				DeploymentKeys:   c.DeploymentKeys,
				Timeout:          c.Request.Timeout.Duration(),
			}
		},
		New: func(parts Parts) source.Source { return request.New(parts.Config.Request.URL, parts.Client) },
	}
}

func zaqarKind() Kind {
	return Kind{
		Name:     zaqar.Name,
		Role:     Transport,
		Queue:    true,
		Lags:     true,
		Original: true,
		Describe: func(c *config.Config) Description {
			return Description{
				Needs:            append(loginKeys(), "queue_id"),
				Identity:         fmt.Sprintln(c.Zaqar.AuthURL, c.Zaqar.ProjectID, c.Zaqar.Queue),
				ResourceSettings: map[string]string{"queue_id": c.Zaqar.Queue},
				Names:            []string{c.Zaqar.Queue},
				Credential:       c.Zaqar.Password,
				Settings:         fmt.Sprintf("%#v %v", c.Zaqar, c.PollingInterval),
				DeploymentKeys:   c.DeploymentKeys,
				Timeout:          c.Zaqar.Timeout.Duration(),
				CA:               c.Zaqar.CA,
				InsecureBy:       ZaqarInsecureBy(c),
			}
		},
		New: newZaqar,
	}
}

// ZaqarInsecureBy names the setting that turns off the verification of Zaqar, or returns "". It holds
// for signals too.
func ZaqarInsecureBy(c *config.Config) string {
	if c.Zaqar.Validate {
		return ""
	}

	return "[zaqar] ssl_certificate_validation = false"
}

func newZaqar(parts Parts) source.Source {
	c := parts.Config.Zaqar
	queue := openstack.NewQueue(newSession(c.Login, parts.Client), c.Queue)
	polled := zaqar.New(queue, parts.Log)
	if !c.Websockets {
		return polled
	}

	return zaqar.WithPush(polled, zaqar.PushOptions{
		Client:     parts.Client,
		ProjectID:  c.ProjectID,
		Timeout:    c.Timeout.Duration(),
		Interval:   min(parts.Config.PollingInterval.Duration(), time.Minute),
		TTL:        time.Hour,
		MaxMessage: parts.Config.MaxMetadataSize,
	})
}

func loginKeys() []string { return []string{"auth_url", "user_id", "password", "project_id"} }

func newSession(login config.Login, client *transport.Client) *openstack.Session {
	return openstack.New(credentialsOf(login), client)
}

// ServerLogin returns the server's own user, which it has if it polls by heat or zaqar.
func ServerLogin(c *config.Config) openstack.Credentials {
	if c.Heat.Password == "" {
		return credentialsOf(c.Zaqar.Login)
	}

	return credentialsOf(c.Heat.Login)
}

func credentialsOf(login config.Login) openstack.Credentials {
	return openstack.Credentials{
		AuthURL:   login.AuthURL,
		UserID:    login.UserID,
		Password:  login.Password,
		ProjectID: login.ProjectID,
		Region:    login.Region,
		Interface: login.Interface,
	}
}
