// Package service answers NATS requests as a named service, which tools can list, ping and ask for
// its statistics. It follows ADR-32, as "nats micro" and the micro package of nats.go do.
//
// [New] takes a name, a version and the endpoints. Each [Endpoint] has a subject and a [Handler],
// which returns the reply or an error. [Service.Run] serves them until its context ends, and then
// finishes the requests that it has received. Instances of a service share the requests through a
// queue group, so to add capacity, run another instance.
//
// A caller needs only [reprise.Conn.Request]. [CheckReply] turns an error reply, from a service in
// any language, into an [*Error].
package service
