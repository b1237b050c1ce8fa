// Package natstest runs real NATS servers, with JetStream, on the loopback interface.
//
// In a test, [Start] and [StartCluster] return servers that are ready for use and are closed when
// the test ends. Other programs use [NewServer] and [NewCluster]. Any number may run at once, in
// any number of processes.
//
// A server is embedded in the calling process, unless [Config.Binary] or the environment variable
// NATSTEST_SERVER_BINARY names a nats-server program to run instead. This lets the same tests run
// against several server versions. Call [SkipBelow] in those that need a recent feature.
//
// Every call that waits gives up when its context ends, or after a minute at most.
package natstest
