package gnu

// RealPrograms ends the refusal of something that only the real command has.
const RealPrograms = "the isolation levels namespace, gvisor and none have real programs"
