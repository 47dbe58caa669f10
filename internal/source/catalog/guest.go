package catalog

import (
	"fmt"
	"os"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/ec2"
	"github.com/oscollectconfig/os-collect-config/internal/source/local"
)

// fileTimeout stands for the timeout of a source that makes no request.
const fileTimeout = 10 * time.Second

func heatLocalKind() Kind {
	return Kind{
		Name:        local.BootName,
		Role:        Boot,
		NamesServer: true,
		Describe: func(c *config.Config) Description {
			return Description{Identity: fmt.Sprint(c.HeatLocal), Timeout: fileTimeout}
		},
		New: func(parts Parts) source.Source {
			c := parts.Config
			given := local.UserData{Reader: parts.UserData, Confine: c.Confine, CanWait: parts.BootCanWait}

			return local.Boot(c.HeatLocal, given, c.MaxMetadataSize, parts.Log).After(parts.Earlier)
		},
	}
}

func localKind() Kind {
	return Kind{
		Name:           local.Name,
		NamesDocuments: true,
		Role:           Boot,
		Describe: func(c *config.Config) Description {
			return Description{Identity: fmt.Sprint(c.Local), Timeout: fileTimeout}
		},
		New: func(parts Parts) source.Source {
			c := parts.Config

			return local.Folders(c.Local, c.IsSet("local.path"), c.MaxMetadataSize, parts.Log).After(parts.Earlier)
		},
	}
}

func ec2Kind() Kind {
	return Kind{
		Name: ec2.Name,
		Role: Facts,
		Describe: func(c *config.Config) Description {
			// Every server has the same URL, so the machine tells them apart: Nova sets this to its id.
			machine, _ := os.ReadFile("/sys/class/dmi/id/product_uuid")

			return Description{
				Optional: !c.IsSet("ec2.metadata_url"),
				Identity: c.EC2.URL + " " + string(machine),
				Settings: fmt.Sprintf("%#v", c.EC2),
				Timeout:  c.EC2.Timeout.Duration(),
				Direct:   true,
			}
		},
		New: func(parts Parts) source.Source {
			return ec2.New(ec2.Options{
				URL:     parts.Config.EC2.URL,
				Drives:  parts.Config.ConfigDrive,
				MaxSize: parts.Config.MaxMetadataSize,
				Client:  parts.Client,
				Cached:  parts.SavedThisBoot,
				Log:     parts.Log,
			})
		},
	}
}
