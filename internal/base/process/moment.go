package process

import (
	"time"

	"golang.org/x/sys/unix"
)

// A Moment is a time that several processes can compare although the clock is set in between, as it
// often is soon after a guest boots.
type Moment struct {
	Wall   time.Time     `json:"wall"`
	Boot   string        `json:"boot"`
	Uptime time.Duration `json:"uptime"`
}

// Now returns the present Moment.
func Now() Moment {
	var uptime unix.Timespec
	// Every kernel that Go supports has this clock.
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime)

	return Moment{Wall: time.Now().UTC(), Boot: Boot(), Uptime: time.Duration(uptime.Nano())}
}

// IsZero reports whether m is unset.
func (m Moment) IsZero() bool { return m.Wall.IsZero() }

// Sub returns how long after earlier m is. Only across a reboot does it go by the wall clock.
func (m Moment) Sub(earlier Moment) time.Duration {
	if m.Boot != "" && m.Boot == earlier.Boot {
		return m.Uptime - earlier.Uptime
	}

	return m.Wall.Sub(earlier.Wall)
}
