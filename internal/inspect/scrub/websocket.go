package scrub

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// The fields of a frame's first two bytes (RFC 6455, section 5.2).
const (
	finalBit     = 0x80
	reservedBits = 0x70
	opcodeBits   = 0x0f
	controlBit   = 0x08
	maskedBit    = 0x80
	length16     = 126
	length64     = 127

	pieceBytes = 32 << 10
)

var errFrame = errors.New("a WebSocket frame is masked, compressed or malformed")

// frames scrubs what a WebSocket server sends, message by message, so that nothing
// stays buffered past a message's end. It may cut a message into other fragments, which
// RFC 6455 allows when no extension is in use.
func (secrets Secrets) frames(source io.Reader) io.Reader {
	return &frameReader{source: bufio.NewReader(source), message: stream{secrets: secrets}}
}

type frameReader struct {
	source  *bufio.Reader
	message stream
	// head is the current frame's first byte, and unread what is left of its payload.
	head   byte
	unread uint64
	ready  []byte
}

func (f *frameReader) Read(p []byte) (int, error) {
	if len(f.ready) == 0 {
		if err := f.nextPiece(); err != nil {
			return 0, err
		}
	}
	n := copy(p, f.ready)
	f.ready = f.ready[n:]
	return n, nil
}

func (f *frameReader) nextPiece() error {
	if f.unread == 0 {
		if err := f.readHead(); err != nil {
			return err
		}
	}
	payload := make([]byte, min(f.unread, pieceBytes))
	if _, err := io.ReadFull(f.source, payload); err != nil {
		return io.ErrUnexpectedEOF
	}
	f.unread -= uint64(len(payload))
	head := f.head
	if f.unread > 0 {
		// The rest follows as continuations, whose opcode is zero.
		head, f.head = head&^finalBit, head&^opcodeBits
	}
	if head&controlBit != 0 {
		payload = []byte(f.message.secrets.Text(string(payload)))
	} else {
		payload = f.message.push(payload, head&finalBit != 0)
	}
	f.ready = append(appendLength([]byte{head}, len(payload)), payload...)
	return nil
}

func (f *frameReader) readHead() error {
	var head [2]byte
	if _, err := io.ReadFull(f.source, head[:]); err != nil {
		return err
	}
	if head[0]&reservedBits != 0 || head[1]&maskedBit != 0 || (head[0]&controlBit != 0 && head[1] >= length16) {
		return errFrame
	}
	f.head, f.unread = head[0], uint64(head[1])
	if head[1] < length16 {
		return nil
	}
	var length [8]byte
	digits := length[:]
	if head[1] == length16 {
		digits = length[6:]
	}
	if _, err := io.ReadFull(f.source, digits); err != nil {
		return io.ErrUnexpectedEOF
	}
	f.unread = binary.BigEndian.Uint64(length[:])
	return nil
}

func appendLength(frame []byte, length int) []byte {
	switch {
	case length < length16:
		return append(frame, byte(length))
	case length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(frame, length16), uint16(length))
	}
	return binary.BigEndian.AppendUint64(append(frame, length64), uint64(length))
}
