FROM golang:1.27-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /walclock ./cmd/walclock

FROM alpine:3.22
RUN apk add --no-cache ca-certificates tzdata && install -d -o 65534 -g 65534 -m 700 /var/lib/walclock
# Connectors that are made over REST are kept here: mount a volume on it.
ENV STATE_DIRECTORY=/var/lib/walclock
COPY --from=build /walclock /usr/local/bin/walclock
USER 65534:65534
ENTRYPOINT ["walclock"]
