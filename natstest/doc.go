// Package natstest runs real NATS servers, with JetStream, on the loopback interface.
//
// In a test, [Start] and [StartCluster] return servers that are ready for use and
// go away when the test ends. Other programs use [NewServer] and [NewCluster].
// Any number may run at once, in any number of processes.
//
// A server is embedded in the calling process, unless [Config.Binary] or the
// environment variable NATSTEST_SERVER_BINARY names a nats-server program to run
// instead. The same tests can so check several server versions, with [SkipBelow]
// on those that need a recent feature.
//
// Whatever waits gives up when its context ends, or else after a minute.
package natstest
