package kafka

const HandoverTime = handoverTime
