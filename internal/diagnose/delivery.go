package diagnose

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/configdrive"
)

// usualUserDataURL is only ever suggested. The agent contacts it when a setting says so.
const usualUserDataURL = "http://169.254.169.254/openstack/latest/user_data"

// examineDelivery suggests [tls] user_data_url to a guest that lacks what user_data would give it, and
// has no other way to get user_data.
func (d *doctor) examineDelivery(ctx context.Context) {
	cfg := d.planner.Config()
	if !slices.ContainsFunc(d.findings, needsUserData) || getsUserData(cfg) {
		return
	}

	d.findings.Add("settings", Warning,
		problem.New(problem.SettingsNoUserData,
			"there is neither cloud-init nor a config drive, so no CA or boot metadata can come from user_data").
			WithFix("create the server with `config_drive: true`, or set `[tls] user_data_url = %s`. "+
				"That trusts whoever answers at this address, over plain HTTP, with root in this guest, "+
				"unless a CA is configured or pinned", usualUserDataURL))
	d.findings[len(d.findings)-1].Details = d.describeTrust(ctx)
}

func needsUserData(f Finding) bool {
	return f.Code == problem.SettingsNoSource || f.Code == problem.SettingsIncomplete || f.Code == problem.UnknownCA
}

// getsUserData reports whether there is any sign of a way for user_data to reach the guest.
func getsUserData(cfg *config.Config) bool {
	exists := func(path string) bool {
		_, err := os.Stat(path)

		return err == nil
	}
	files := slices.Concat(cfg.TLS.UserData, cfg.HeatLocal, []string{cfg.Deploy.CloudInitDir})

	return cfg.TLS.UserDataURL != "" || slices.ContainsFunc(files, exists) || configdrive.IsPresent(cfg.ConfigDrive)
}

// describeTrust returns a line for each place whose CAs are trusted now.
func (d *doctor) describeTrust(ctx context.Context) []string {
	trusted, err := casInUse(ctx, d.planner.Wiring())
	if err != nil || len(trusted) == 0 {
		return []string{"it now trusts no CA"}
	}

	var loaders []string
	counts := map[string]int{}
	for _, ca := range trusted {
		if counts[ca.loader] == 0 {
			loaders = append(loaders, ca.loader)
		}
		counts[ca.loader]++
	}

	var lines []string
	for _, loader := range loaders {
		lines = append(lines, fmt.Sprintf("it now trusts %s from %s", Count(counts[loader], "CA"), loader))
	}

	return lines
}
