package cli

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/cfn"
	"github.com/oscollectconfig/os-collect-config/internal/source/ec2"
	"github.com/oscollectconfig/os-collect-config/internal/source/heat"
	"github.com/oscollectconfig/os-collect-config/internal/source/local"
	"github.com/oscollectconfig/os-collect-config/internal/source/request"
	"github.com/oscollectconfig/os-collect-config/internal/source/zaqar"
)

// A description is what the settings say about one collector.
type description struct {
	// needs are the keys of its section without which it cannot work.
	needs []string
	// identity names the endpoint and the resource, and marks the resource alone.
	identity string
	marks    map[string]string
	timeout  config.Seconds
}

func describe(name string, c *config.Config) description {
	login := []string{"auth_url", "user_id", "password", "project_id"}
	switch name {
	case "cfn":
		return description{
			[]string{"stack_name", "path", "access_key_id", "secret_access_key"}, fmt.Sprint(c.CFN.URL, " ", c.CFN.Stack, c.CFN.Paths),
			map[string]string{"stack_name": c.CFN.Stack, "access_key_id": c.CFN.AccessKey}, c.CFN.Timeout,
		}
	case "heat":
		return description{
			append(login, "stack_id", "resource_name"), fmt.Sprintln(c.Heat.AuthURL, c.Heat.StackID, c.Heat.Resource),
			map[string]string{"stack_id": c.Heat.StackID, "resource_name": c.Heat.Resource}, c.Heat.Timeout,
		}
	case "request":
		// A new signature for the same object is the same resource.
		object, _, _ := strings.Cut(c.Request.URL, "temp_url_")
		return description{[]string{"metadata_url"}, object, map[string]string{"metadata_url": c.Request.URL}, c.Request.Timeout}
	case "zaqar":
		return description{
			append(login, "queue_id"), fmt.Sprintln(c.Zaqar.AuthURL, c.Zaqar.ProjectID, c.Zaqar.Queue),
			map[string]string{"queue_id": c.Zaqar.Queue}, c.Zaqar.Timeout,
		}
	case "ec2":
		// Every server has the same URL, so the machine tells them apart: Nova sets this to its id.
		machine, _ := os.ReadFile("/sys/class/dmi/id/product_uuid")
		return description{identity: c.EC2.URL + " " + string(machine), timeout: c.EC2.Timeout}
	case "heat_local":
		return description{identity: fmt.Sprint(c.HeatLocal), timeout: 10}
	}
	return description{identity: fmt.Sprint(c.Local), timeout: 10}
}

// spec returns the named collector, or false if it has no settings and nobody asked for it.
func (w *wiring) spec(name, server string) (source.Spec, bool) {
	c, d := w.cfg, describe(name, w.cfg)
	spec := source.Spec{
		Name: name, Identity: fmt.Sprintf("%x", sha256.Sum256([]byte(d.identity))), Marks: d.marks, Queue: name == "zaqar",
		Timeout: d.timeout.Duration(), Transport: isTransport(name), Boot: isBootSource(name),
	}
	if !spec.Queue { // a queue's name is unique, and its saved data is the only copy
		spec.Server = server
	}
	origin := c.Setting("DEFAULT.collectors").Origin
	named := origin != config.Default && origin != "metadata"
	missing := slices.DeleteFunc(slices.Clone(d.needs), func(key string) bool { return c.IsSet(name + "." + key) })
	switch {
	case name == "ec2":
		spec.Optional = !named && !c.IsSet("ec2.metadata_url")
	case name == local.Name:
		spec.NamesDocuments = true
	case name == "cfn":
		spec.DeploymentKeys = c.CFN.DeploymentKeys
	case !isBootSource(name):
		spec.DeploymentKeys = c.DeploymentKeys
	}
	if unset := len(d.needs) > 0 && len(missing) == len(d.needs) && (name != "cfn" || c.CFN.URL == ""); unset {
		// Where the metadata chooses, the names only bound its choice.
		chosen := slices.ContainsFunc(c.Offered, func(other string) bool { return isTransport(other) && slices.Contains(c.Collectors, other) })
		if origin == config.Default || (chosen || !named) && !slices.Contains(c.Offered, name) {
			return spec, false
		}
	}
	spec.Source = w.reuse(name, spec.Identity+spec.Server, func() source.Source {
		if len(missing) > 0 {
			return source.Down{Err: problem.New(problem.SettingsIncomplete, "[%s] has no %s", name, strings.Join(missing, ", ")).
				WithFix("set them in /etc/os-collect-config.conf, or check that the boot metadata has reached this guest (`os-collect-config config`)")}
		}
		return w.build(spec)
	})
	return spec, true
}

func (w *wiring) build(spec source.Spec) source.Source {
	c := w.cfg
	switch spec.Name {
	case "cfn":
		return cfn.New(cfn.Options{
			URL: c.CFN.URL, HintFile: c.CFN.Hint, Fallbacks: c.CFN.Fallbacks, Stack: c.CFN.Stack, Paths: c.CFN.Paths,
			AccessKey: c.CFN.AccessKey, SecretKey: c.CFN.SecretKey, SignatureVersion: c.CFN.SignatureVersion,
			Client: w.sourceClient("cfn", c.CFN.Timeout), Log: w.log,
		})
	case "heat":
		return heat.New(session(c.Heat.Login, w.sourceClient("heat", c.Heat.Timeout)), openstack.Resource{Stack: c.Heat.StackID, Name: c.Heat.Resource})
	case "request":
		return request.New(c.Request.URL, w.sourceClient("request", c.Request.Timeout))
	case "zaqar":
		client := w.sourceClient("zaqar", c.Zaqar.Timeout)
		polled := zaqar.New(openstack.NewQueue(session(c.Zaqar.Login, client), c.Zaqar.Queue), w.log)
		if !c.Zaqar.Websockets {
			return polled
		}
		return zaqar.WithPush(polled, zaqar.PushOptions{
			Client: client, ProjectID: c.Zaqar.ProjectID, Timeout: c.Zaqar.Timeout.Duration(),
			Interval: min(c.PollingInterval.Duration(), time.Minute), TTL: time.Hour, MaxMessage: c.MaxMetadataSize,
		})
	case "ec2":
		store := cache.Cache{Dir: c.CacheDir, Log: w.log}
		return ec2.New(ec2.Options{
			URL: c.EC2.URL, Drives: c.ConfigDrive, MaxSize: c.MaxMetadataSize, Client: w.sourceClient("ec2", c.EC2.Timeout), Log: w.log,
			Cached: func() bool {
				saved, _ := store.Saved(spec) // if it cannot be read, the service is asked
				return saved.ThisBoot
			},
		})
	}
	return localSource(spec.Name, c, w.log)
}

func localSource(name string, c *config.Config, log *slog.Logger) source.Source {
	if name == "heat_local" {
		return local.Boot(c.HeatLocal, userDataPlaces(c), c.MaxMetadataSize, log)
	}
	return local.Folders(c.Local, c.IsSet("local.path"), c.MaxMetadataSize, log)
}

func session(l config.Login, client *transport.Client) *openstack.Session {
	return openstack.New(openstack.Credentials{
		AuthURL: l.AuthURL, UserID: l.UserID, Password: l.Password, ProjectID: l.ProjectID, Region: l.Region, Interface: l.Interface,
	}, client)
}

// settingsOf returns every setting that the named collector is built from.
func settingsOf(name string, c *config.Config) string {
	own := map[string]string{
		"cfn": fmt.Sprintf("%#v", c.CFN), "heat": fmt.Sprintf("%#v", c.Heat), "request": fmt.Sprintf("%#v", c.Request),
		"zaqar": fmt.Sprintf("%#v %v", c.Zaqar, c.PollingInterval), "ec2": fmt.Sprintf("%#v", c.EC2),
	}[name]
	return fmt.Sprintf("%s %s", own, sharedSettings(c))
}
