package service

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/reprise-go/reprise/msg"
)

// Identity names an instance of a service. The reply to PING is its JSON, with a type field added.
type Identity struct {
	Name string `json:"name"`
	// ID distinguishes this instance from others with the same Name.
	ID       string            `json:"id"`
	Version  string            `json:"version"`
	Metadata map[string]string `json:"metadata"`
}

// Info describes an instance of a service. The reply to INFO is its JSON, with a type field added.
type Info struct {
	Identity
	Description string `json:"description"`
	// Endpoints are in the order in which they were added.
	Endpoints []EndpointInfo `json:"endpoints"`
}

// EndpointInfo describes an endpoint.
type EndpointInfo struct {
	Name string `json:"name"`
	// Subject includes the prefix of the endpoint's group.
	Subject string `json:"subject"`
	// Queue is empty if the endpoint has no queue group.
	Queue    string            `json:"queue_group"`
	Metadata map[string]string `json:"metadata"`
}

// Info returns what the service replies to INFO.
func (s *Service) Info() Info {
	s.mu.Lock()
	defer s.mu.Unlock()
	info := Info{Identity: s.identity(), Description: s.cfg.Description, Endpoints: make([]EndpointInfo, len(s.endpoints))}
	for i, e := range s.endpoints {
		info.Endpoints[i] = EndpointInfo{Name: e.Name, Subject: e.Subject, Queue: e.Queue, Metadata: maps.Clone(e.Metadata)}
	}
	return info
}

func (s *Service) identity() Identity {
	return Identity{Name: s.cfg.Name, ID: s.id, Version: s.cfg.Version, Metadata: maps.Clone(s.cfg.Metadata)}
}

// The replies to discovery also name their JSON schema.
type (
	pingReply struct {
		Schema string `json:"type"`
		Identity
	}
	infoReply struct {
		Schema string `json:"type"`
		Info
	}
	statsReply struct {
		Schema string `json:"type"`
		Stats
	}
)

// discoveryEndpoints returns nine endpoints: PING, INFO and STATS, each for all services, for
// services of this name, and for this instance. They have no queue group, since every instance must
// answer.
func (s *Service) discoveryEndpoints() (endpoints []*endpoint) {
	add := func(verb string, h Handler) {
		for _, scope := range []string{"", "." + s.cfg.Name, "." + s.cfg.Name + "." + s.id} {
			settings := Endpoint{Name: verb, Subject: s.cfg.DiscoveryPrefix + "." + verb + scope, Handler: h, Concurrency: 1}
			endpoints = append(endpoints, &endpoint{Endpoint: settings, forDiscovery: true})
		}
	}
	add("PING", replyWith(func() pingReply { return pingReply{"io.nats.micro.v1.ping_response", s.identity()} }))
	add("INFO", replyWith(func() infoReply { return infoReply{"io.nats.micro.v1.info_response", s.Info()} }))
	add("STATS", replyWith(func() statsReply { return statsReply{"io.nats.micro.v1.stats_response", s.Stats()} }))
	return endpoints
}

// replyWith returns a handler that replies with a value in JSON, whatever the request holds.
func replyWith[T pingReply | infoReply | statsReply](value func() T) Handler {
	return func(context.Context, *msg.Msg) (*msg.Msg, error) {
		data, err := json.Marshal(value())
		return &msg.Msg{Data: data}, err
	}
}
