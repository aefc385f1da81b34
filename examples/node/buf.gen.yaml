version: v2
inputs:
  - directory: ../../proto
    paths: [../../proto/steelyard/v1]
plugins:
  - local: protoc-gen-es
    out: generated
    opt: [target=js, import_extension=js]
