//go:build unix

package faults_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	natsjs "github.com/nats-io/nats.go/jetstream"
)

// The streams are read with nats.go, and letters by docs/stored-formats.md, so the audit trusts none of our code.

// holdings are what the streams hold of one workload.
type holdings struct {
	// stored has each copy of a job in the source stream, in the stream's order.
	stored []storedJob
	// letters has, by job, the source sequence that each dead letter names.
	letters map[int][]uint64
}

type storedJob struct {
	job
	sequence uint64
}

func readHoldings(ctx context.Context, js natsjs.JetStream) (map[*workload]*holdings, error) {
	all := map[*workload]*holdings{}
	for _, w := range allWorkloads {
		all[w] = &holdings{letters: map[int][]uint64{}}
	}
	err := readStream(ctx, js, streamName, func(sequence uint64, data []byte) error {
		j, err := parseJob(data)
		if err == nil {
			all[j.of].stored = append(all[j.of].stored, storedJob{j, sequence})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return all, readFromLeader(ctx, js, letterStream, func(data []byte) error {
		var head struct {
			Sequence uint64 `json:"sequence"`
			DataSize int    `json:"data_size"`
		}
		line, rest, _ := bytes.Cut(data, []byte("\n"))
		if err := json.Unmarshal(line, &head); err != nil || head.DataSize > len(rest) {
			return fmt.Errorf("damaged letter %q", data)
		}
		j, err := parseJob(rest[len(rest)-head.DataSize:])
		if err == nil {
			all[j.of].letters[j.id] = append(all[j.of].letters[j.id], head.Sequence)
		}
		return err
	})
}

// readStream reads as many messages as the leader has, of a stream that is at rest.
func readStream(ctx context.Context, js natsjs.JetStream, name string, visit func(uint64, []byte) error) error {
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return err
	}
	state := stream.CachedInfo().State
	if state.Msgs == 0 {
		return nil
	}
	reader, err := stream.OrderedConsumer(ctx, natsjs.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	messages, err := reader.Messages(natsjs.PullMaxMessages(5000))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for range state.Msgs {
		m, err := messages.Next(natsjs.NextMaxWait(patience))
		if err != nil {
			return fmt.Errorf("read the %d messages of %s: %w", state.Msgs, name, err)
		}
		metadata, err := m.Metadata()
		if err != nil {
			return err
		}
		if err := visit(metadata.Sequence.Stream, m.Data()); err != nil {
			return err
		}
	}
	return nil
}

// readFromLeader is slower than readStream, whose consumer may sit on any replica.
func readFromLeader(ctx context.Context, js natsjs.JetStream, name string, visit func([]byte) error) error {
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return err
	}
	state := stream.CachedInfo().State
	for sequence := max(state.FirstSeq, 1); sequence <= state.LastSeq; sequence++ {
		reply, err := js.Conn().Request("$JS.API.STREAM.MSG.GET."+name, fmt.Appendf(nil, `{"seq":%d}`, sequence), patience)
		if err != nil {
			return err
		}
		var answer struct {
			Message struct{ Data []byte }
			Error   *natsjs.APIError
		}
		switch err = json.Unmarshal(reply.Data, &answer); {
		case err != nil:
		case answer.Error == nil:
			err = visit(answer.Message.Data)
		case answer.Error.ErrorCode != natsjs.JSErrCodeMessageNotFound:
			err = answer.Error
		}
		if err != nil {
			return err
		}
	}
	return nil
}
