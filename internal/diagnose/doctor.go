package diagnose

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/app"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A Diagnosis is what doctor found.
type Diagnosis struct {
	Findings Findings
	// Waiting says that an error lies in reaching Heat or in a deployment, rather than in the guest's
	// settings or its disk.
	Waiting bool
}

// Doctor contacts each source and signal endpoint, and then looks at the deployments, the service and
// the cache. With pollOnly it stops after the sources, and wants one of Heat's transports to answer. Its only error is
// that ctx has ended.
func Doctor(ctx context.Context, program plan.Program, pollOnly bool) (Diagnosis, error) {
	d := &doctor{warnings: &warningCollector{Handler: program.Log.Handler()}}

	settings, err := program.ReadSettings()
	if err != nil {
		d.findings.Add("settings", Error, err)

		return Diagnosis{Findings: d.findings}, nil
	}

	// The findings carry the warnings that the parts would log.
	program.Log = slog.New(d.warnings)
	d.planner = plan.New(program, plan.Inspect)
	d.plan = d.planner.Start(ctx, settings)

	d.examineCandidate(ctx)
	d.examineSettings()
	polled := d.examineSources(ctx)
	if pollOnly {
		return d.judgePolls(), context.Cause(ctx)
	}
	d.examineDelivery(ctx)
	d.examinePublishedCAs(ctx)

	guest := inspectGuest(program, d.planner.Config(), polled).withRefusal(d.planner.Refusal())
	d.examineSignals(ctx, guest.list)
	d.findings = append(d.findings, examineCFN(d.planner.Config(), program.Env)...)
	d.findings = append(d.findings, Image{Env: program.Env}.skippedScripts()...)
	d.findings = append(d.findings, withoutRepeats(guest.findings(), d.findings)...)
	d.findings = append(d.findings, guest.sourcesDownInService(d.reached)...)
	if ctx.Err() != nil {
		return Diagnosis{}, context.Cause(ctx)
	}

	waiting := slices.ContainsFunc(d.findings, func(f Finding) bool {
		return f.Level == Error && f.Code != problem.MarkersUnusable
	})

	return Diagnosis{Findings: append(d.findings, examineCache(d.plan.Cache.Dir)...), Waiting: waiting}, nil
}

// A doctor is one examination.
type doctor struct {
	planner  *plan.Planner
	plan     agent.Plan
	warnings *warningCollector
	findings Findings
	// reached are the sources that answered.
	reached []string
	// heatAnswers says that one of them is a transport with Heat's metadata.
	heatAnswers bool
}

func (d *doctor) examineSettings() {
	cfg := d.planner.Config()
	d.findings.Add("settings", Warning, cfg.Warnings...)

	hasTransport := slices.ContainsFunc(d.plan.Sources, func(spec source.Spec) bool { return spec.Transport })
	if hasTransport || len(d.plan.Sources) == 0 || d.planner.Refusal() != nil || cfg.IsSet("DEFAULT.collectors") {
		return
	}

	// A server that a script sets up needs no transport.
	if _, hasScript := userScript(cfg); hasScript {
		return
	}

	d.findings.Add("settings", Warning,
		problem.New(problem.SettingsNoSource, "no transport to Heat is configured, and the boot metadata names none").
			WithFix("create the server with `user_data_format: SOFTWARE_CONFIG`, "+
				"and check that cloud-init or the config drive delivers user_data"))
}

// An examinedSource is one that doctor has polled.
type examinedSource struct {
	spec    source.Spec
	hasData bool
	// from and to are where its findings are among the doctor's.
	from, to int
}

// examineSources returns the list of deployments in what the sources gave.
func (d *doctor) examineSources(ctx context.Context) results.List {
	var all []source.Document
	var examined []examinedSource
	for _, spec := range d.plan.Sources {
		if slices.ContainsFunc(examined, func(earlier examinedSource) bool { return earlier.spec.Name == spec.Name }) {
			continue
		}
		this := examinedSource{spec: spec, from: len(d.findings)}

		endpoint := Endpoint{Name: spec.Name, Credentials: spec.Transport}
		if signed, ok := spec.Source.(hostSigner); ok {
			endpoint.SeenAs = signed.SeenAs
		}
		endpoint.Try = func(ctx context.Context) (string, error) {
			docs, found, err := d.fetch(ctx, spec)
			this.hasData = len(docs) > 0
			if err == nil {
				all = append(all, docs...)
				d.reached = append(d.reached, spec.Name)
				d.heatAnswers = d.heatAnswers || spec.Transport && (this.hasData || !spec.Queue)
			}

			return found, err
		}

		d.findings = append(d.findings, Examine(ctx, endpoint)...)
		d.findings = d.warnings.addTo(d.findings, spec.Name)
		this.to = len(d.findings)
		examined = append(examined, this)
	}

	// Whether a source is needed depends on the others.
	for _, this := range examined {
		if !this.spec.IsNeeded(this.hasData, d.heatAnswers) {
			d.findings[this.from:this.to].soften()
		}
	}

	return results.ListIn(all)
}

// judgePolls returns the diagnosis of a doctor that has only polled.
func (d *doctor) judgePolls() Diagnosis {
	if !d.heatAnswers && d.findings.Count(Error) == 0 {
		d.findings.Add("settings", Error,
			problem.New(problem.SettingsNoSource, "no transport has given Heat's metadata"))
	}

	return Diagnosis{Findings: d.findings, Waiting: true}
}

// examinePublishedCAs fetches the bundle of [tls] ca_refresh_url. No stack waits for that yet.
func (d *doctor) examinePublishedCAs(ctx context.Context) {
	refresher := d.planner.Wiring().Refresher()
	if refresher == nil {
		return
	}

	findings := Examine(ctx, Endpoint{
		Name: "ca_refresh_url",
		Try: func(ctx context.Context) (string, error) {
			cas, _, err := refresher.Probe(ctx)

			return Count(len(cas), "CA"), err
		},
	})
	findings.soften()
	d.findings = append(d.findings, findings...)
}

// A hostSigner is a source whose signature covers the Host header.
type hostSigner interface {
	SeenAs(ctx context.Context) (seen, signed string, err error)
}

// fetch polls as the service would, and sums up what it gave.
func (d *doctor) fetch(ctx context.Context, spec source.Spec) (docs []source.Document, found string, err error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(d.plan.Deadline, 20*spec.Timeout))
	defer cancel()

	watched := &unchangedRecorder{Source: spec.Source}
	spec.Source = watched
	docs, err = agent.Peek(ctx, d.plan.Cache, spec)

	found = Count(len(docs), "document")
	if watched.noNews {
		found = "nothing new; " + Count(len(docs), "saved document")
	}
	for _, doc := range docs {
		if listed := results.ListIn([]source.Document{doc}); listed.Document != "" {
			found += ", " + Count(len(listed.Deployments), "deployment")
		}
	}

	return docs, found, err
}

// An unchangedRecorder records whether a source reported no change.
type unchangedRecorder struct {
	source.Source
	noNews bool
}

func (w *unchangedRecorder) Fetch(ctx context.Context) (source.Result, error) {
	result, err := w.Source.Fetch(ctx)
	w.noNews = result.NoNews

	return result, err
}

func (d *doctor) examineSignals(ctx context.Context, list []deployment.Deployment) {
	sender := app.NewSender(d.planner.Wiring(), d.planner.Config())

	examined := map[string]bool{}
	for _, listed := range list {
		target := signal.TargetOf(listed)
		if !target.Wanted() || examined[target.Way()] {
			continue
		}
		examined[target.Way()] = true

		d.findings = append(d.findings, Examine(ctx, Endpoint{
			Name:        target.Way(),
			Credentials: target.URL == "",
			Try: func(ctx context.Context) (string, error) {
				return "reachable; no signal was sent", sender.Probe(ctx, target)
			},
		})...)
	}
}
