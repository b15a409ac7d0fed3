package abi_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-zeromq/zmq4"
)

// TestMain lets the test binary double as the runtime "peer" of the scripts.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) == 2 && os.Args[1] == "--version":
		fmt.Println("peer 1.2.3")
	case len(os.Args) == 3 && os.Args[1] == "peer":
		servePeer(os.Args[2])
	default:
		m.Run()
	}
}

// servePeer listens in dir with each protocol of sock.dial, until it is killed.
func servePeer(dir string) {
	go accept(filepath.Join(dir, "echo"), func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	go accept(filepath.Join(dir, "flood"), func(conn net.Conn) { _, _ = conn.Write(append(bytes.Repeat([]byte("x"), 32<<20+1), '\n')) })

	router, pub := zmq4.NewRouter(context.Background()), zmq4.NewPub(context.Background())
	must(router.Listen("ipc://" + filepath.Join(dir, "router")))
	must(pub.Listen("ipc://" + filepath.Join(dir, "pub")))
	go func() {
		for range time.Tick(10 * time.Millisecond) { // a subscriber misses what came before it
			must(pub.Send(zmq4.NewMsgString("news")))
		}
	}()
	for {
		message, err := router.Recv()
		must(err)
		must(router.Send(zmq4.NewMsgFrom(append(message.Frames, make([]byte, 16<<10+1))...)))
	}
}

func accept(path string, serve func(net.Conn)) {
	listener, err := net.Listen("unix", path)
	must(err)
	for {
		conn, err := listener.Accept()
		must(err)
		go func() {
			defer conn.Close()
			serve(conn)
		}()
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
