package peer

import (
	"fmt"
	"hash/fnv"
	"net"
	"strconv"
	"strings"
	"unicode"

	"pcfs/internal/settings"
)

// protocol changes when nodes can no longer understand each other. Such nodes
// stay in one gossip, and pass each other over.
const protocol = 2

// An identity says who is calling.
type identity struct {
	Addr  string `json:"addr"` // the peer port's IP:PORT, which is also the node's name
	Group string `json:"group"`
	Zone  string `json:"zone"`
}

const maxNameLen = 64

func (id identity) validate() error {
	odd := func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("-_.:/", c)
	}
	for flag, name := range map[string]string{"--group": id.Group, "--zone": id.Zone} {
		if len(name) > maxNameLen || strings.ContainsFunc(name, odd) {
			return fmt.Errorf("%s takes up to %d bytes of letters, digits and -_.:/", flag, maxNameLen)
		}
	}
	return nil
}

// A member is what a node gossips about itself, in at most 512 bytes.
type member struct {
	identity
	Protocol int    `json:"protocol"`
	Bucket   uint64 `json:"bucket"` // a hash, as is Prefix
	Prefix   uint64 `json:"prefix"`
	// PrefixLen lets others test a key against the hash.
	PrefixLen int `json:"prefix_len"`
	// Boot differs between runs, so a restart is noticed however quick it is.
	Boot uint64 `json:"boot"`
}

func (m *member) compatible(other *member) bool {
	return m.Protocol == other.Protocol && m.Bucket == other.Bucket
}

// covers reports whether key lies under the member's prefix.
func (m *member) covers(key string) bool {
	return m.PrefixLen >= 0 && len(key) >= m.PrefixLen && hash(key[:m.PrefixLen]) == m.Prefix
}

func (id identity) inScope(scope string, other identity) bool {
	switch scope {
	case settings.ScopeGroup:
		return id.Group == other.Group
	case settings.ScopeZone:
		return id.Zone == other.Zone
	default:
		return true
	}
}

// hash is the same on every node and in every release of one protocol.
func hash(s string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(s))
	return h.Sum64()
}

func splitAddr(addr string) (host string, port int) {
	host, digits, _ := net.SplitHostPort(addr)
	port, _ = strconv.Atoi(digits)
	return host, port
}

func joinAddr(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
