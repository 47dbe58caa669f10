package deployment

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// listOf reads words of the form ID:RESOURCE:SECOND[:ACTION].
func listOf(t *testing.T, text string) []Deployment {
	var items []string
	for word := range strings.FieldsSeq(text) {
		parts := append(strings.Split(word, ":"), "CREATE")
		items = append(items, fmt.Sprintf(`{"id": %q, "creation_time": "2026-01-01T00:00:0%sZ", "inputs": [
			{"name": "deploy_stack_id", "value": "demo/1"}, {"name": "deploy_resource_name", "value": %q},
			{"name": "deploy_action", "value": %q}]}`, parts[0], parts[2], parts[1], parts[3]))
	}

	return List(testkit.JSON(t, "["+strings.Join(items, ",")+"]"))
}

func TestStandings(t *testing.T) {
	for name, c := range map[string]struct {
		// lists are seen in turn, and the last is judged.
		lists []string
		want  []Standing
	}{
		"the newest wins": {
			lists: []string{"a:r:1 b:r:3 c:r:2"},
			want:  []Standing{Replaced, Current, Replaced},
		},
		"two resources":        {lists: []string{"a:r:1 b:s:2"}, want: []Standing{Current, Current}},
		"no resource":          {lists: []string{"a::1 b::2"}, want: []Standing{Current, Current}},
		"a newer DELETE":       {lists: []string{"a:r:1 b:r:2:DELETE"}, want: []Standing{Current, Current}},
		"an older DELETE":      {lists: []string{"a:r:1:DELETE b:r:2"}, want: []Standing{Current, Current}},
		"a rollback":           {lists: []string{"a:r:1 b:r:2", "a:r:1"}, want: []Standing{Current}},
		"a tie, seen together": {lists: []string{"a:r:2 b:r:2 c:r:1"}, want: []Standing{Tied, Tied, Replaced}},
		"a tie, seen in turn":  {lists: []string{"b:r:1", "a:r:1 b:r:1"}, want: []Standing{Current, Replaced}},
		"a tie stays settled": {
			lists: []string{"a:r:1", "a:r:1 b:r:1", "a:r:1 b:r:1"},
			want:  []Standing{Replaced, Current},
		},
		"time beats sighting":     {lists: []string{"b:r:2", "a:r:1 b:r:2"}, want: []Standing{Replaced, Current}},
		"one config listed twice": {lists: []string{"a:r:1 a:r:1"}, want: []Standing{Current, Current}},
	} {
		t.Run(name, func(t *testing.T) {
			var sightings Sightings
			var list []Deployment
			for _, text := range c.lists {
				list = listOf(t, text)
				sightings = sightings.Observe(list, func(d Deployment) bool { return sightings[d.ID] != 0 })
			}

			reversed := slices.Clone(list)
			slices.Reverse(reversed)
			for _, ranking := range []Ranking{Rank(list, sightings), Rank(reversed, sightings)} {
				for i, d := range list {
					testkit.Equal(t, "standing of "+d.ID, ranking.Standing(d), c.want[i])
				}
			}
		})
	}
}

func TestStandingOfWhatIsNotListed(t *testing.T) {
	ranking := Rank(listOf(t, "b:r:2"), nil)
	for word, want := range map[string]Standing{
		"a:r:1": Replaced, "a:r:2": Replaced, "a:r:3": Withdrawn, "a:s:1": Withdrawn, "a::1": Withdrawn,
	} {
		testkit.Equal(t, word, ranking.Standing(listOf(t, word)[0]), want)
	}
}

func TestCreationTimeWithOrWithoutAZone(t *testing.T) {
	want := parseTime("2026-01-01T01:00:00Z")
	for _, text := range []string{"2026-01-01T01:00:00", "2026-01-01T02:00:00+01:00", "2026-01-01T01:00:00.000000"} {
		testkit.Equal(t, text, !want.IsZero() && parseTime(text).Equal(want), true)
	}
}

func TestLeadersOutdateWhatWasOnceReplaced(t *testing.T) {
	leaders := Leaders{}
	testkit.Equal(t, "changed", leaders.Observe(listOf(t, "a:r:1 b:r:2 c:s:1 d:s:1 e::5")), true)
	testkit.Equal(t, "changed again", leaders.Observe(listOf(t, "a:r:1 b:r:2 c:s:1")), false)

	for word, want := range map[string]bool{
		"a:r:1": true, "b:r:2": false, "x:r:2": true, "x:r:3": false, "c:s:1": true, "x::1": false, "x:t:1": false,
	} {
		testkit.Equal(t, word, leaders.Outdate(listOf(t, word)[0]), want)
	}
}

func TestLeadersForgetTheOldestResources(t *testing.T) {
	leaders := Leaders{}
	leaders.Observe(listOf(t, "b:first:1"))
	for n := range maxLeaders + 1 {
		leaders.Observe(listOf(t, fmt.Sprintf("b:r%d:2", n)))
	}

	testkit.Equal(t, "resources", len(leaders), maxLeaders+1)
	testkit.Equal(t, "the first is remembered", leaders.Outdate(listOf(t, "a:first:0")[0]), false)
}
