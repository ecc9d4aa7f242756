// Adds a job with redigo, and prints its outcome.
package main

import (
	"crypto/rand"
	"fmt"
	"log"
	"os"

	"github.com/gomodule/redigo/redis"
)

const stream = "ackline:{emails}"

func main() {
	url := os.Getenv("REDIS_URL")
	if url == "" {
		url = "redis://127.0.0.1:6379"
	}
	conn := must(redis.DialURL(url))
	defer conn.Close()
	random := make([]byte, 16)
	must(rand.Read(random))
	reply := fmt.Sprintf("%x", random)

	must(conn.Do("XADD", stream, "*", "type", "welcome", "reply_to", reply, "payload", `{"to":"ada@example.com"}`))
	streams := must(redis.Values(conn.Do("XREAD", "BLOCK", 60000, "STREAMS", stream+":reply:"+reply, 0)))
	entries := must(redis.Values(streams[0], nil))[1]
	entry := must(redis.Values(entries, nil))[0]
	fields := must(redis.Values(entry, nil))[1]
	fmt.Println(must(redis.StringMap(fields, nil))["result"])
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
