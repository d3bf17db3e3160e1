package convert

import "encoding/binary"

// The field numbers of pprof's profile.proto, by message.
const (
	profileSampleType        = 1
	profileSample            = 2
	profileMapping           = 3
	profileLocation          = 4
	profileFunction          = 5
	profileStringTable       = 6
	profileTimeNanos         = 9
	profileDurationNanos     = 10
	profilePeriodType        = 11
	profilePeriod            = 12
	profileComment           = 13
	profileDefaultSampleType = 14

	valueTypeType = 1
	valueTypeUnit = 2

	sampleLocationID = 1
	sampleValue      = 2
	sampleLabel      = 3

	labelKey     = 1
	labelText    = 2
	labelNumber  = 3
	labelNumUnit = 4

	mappingID              = 1
	mappingFilename        = 5
	mappingHasFunctions    = 7
	mappingHasFilenames    = 8
	mappingHasLineNumbers  = 9
	mappingHasInlineFrames = 10

	locationID        = 1
	locationMappingID = 2
	locationLine      = 4

	lineFunctionID = 1
	lineLine       = 2

	functionID        = 1
	functionName      = 2
	functionFilename  = 4
	functionStartLine = 5
)

// Protobuf's wire types, which stand in the low three bits of a field's tag.
const (
	wireVarint = 0
	wireBytes  = 2
)

// A message is protobuf's encoding of some fields. Like append, each method returns the longer message.
type message []byte

func (m message) varint(value int64) message { return binary.AppendUvarint(m, uint64(value)) }

func (m message) number(field, value int64) message {
	return m.varint(field<<3 | wireVarint).varint(value)
}

// bytes adds a string, a nested message or a packed list of varints.
func (m message) bytes(field int64, value []byte) message {
	return append(m.varint(field<<3|wireBytes).varint(int64(len(value))), value...)
}
