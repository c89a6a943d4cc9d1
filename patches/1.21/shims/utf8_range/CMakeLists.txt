# ORT asks for utf8_range, which the protobuf that it pins does not use.
