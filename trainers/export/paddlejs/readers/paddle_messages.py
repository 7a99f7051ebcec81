"""As much of Paddle's protobuf schema as an inference model needs. Other fields are skipped."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field's number and type. A star marks one that repeats.
_SCHEMA = {
    "Program": {"blocks": (1, "Block*")},
    "Block": {"variables": (3, "Variable*"), "ops": (4, "Op*")},
    "Variable": {"name": (1, "string"), "type": (2, "Type"), "persistable": (3, "bool")},
    "Type": {"dense": (3, "Dense")},
    "Dense": {"tensor": (1, "Tensor")},
    "Tensor": {"dtype": (1, "int32"), "shape": (2, "int64*")},
    "Op": {"inputs": (1, "Slot*"), "outputs": (2, "Slot*"), "kind": (3, "string"), "attrs": (4, "Attribute*")},
    "Slot": {"name": (1, "string"), "variables": (2, "string*")},
    "Scalar": {"flag": (2, "bool"), "whole": (3, "int64"), "real": (4, "double")},
    "Attribute": {
        "name": (1, "string"),
        "int": (3, "int32"),
        "float": (4, "float"),
        "text": (5, "bytes"),
        "ints": (6, "int32*"),
        "floats": (7, "float*"),
        "flag": (10, "bool"),
        "long": (13, "int64"),
        "longs": (15, "int64*"),
        "doubles": (16, "double*"),
        "variable": (17, "string"),
        "variables": (18, "string*"),
        "double": (19, "double"),
        "scalar": (20, "Scalar"),
        "scalars": (21, "Scalar*"),
    },
}
DTYPES = {
    0: "bool",
    1: "int16",
    2: "int32",
    3: "int64",
    4: "float16",
    5: "float32",
    6: "float64",
    20: "uint8",
    21: "int8",
}


def parse(message: str, content: bytes) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(message)).FromString(content)


@cache
def _pool() -> Any:
    file, codes = descriptor_pb2.FileDescriptorProto(name="paddle.proto"), descriptor_pb2.FieldDescriptorProto
    for message, fields in _SCHEMA.items():
        described = file.message_type.add(name=message)
        for name, (number, spelling) in fields.items():
            kind, label = spelling.rstrip("*"), codes.LABEL_REPEATED if "*" in spelling else codes.LABEL_OPTIONAL
            field = described.field.add(name=name, number=number, label=label)
            if kind in _SCHEMA:
                field.type, field.type_name = codes.TYPE_MESSAGE, kind
            else:
                field.type = getattr(codes, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool
