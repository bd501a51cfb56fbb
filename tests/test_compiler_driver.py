"""`markus cc` stands in for a compiler, and says why when it cannot."""

from compiler import file_check, needs_compiler

pytestmark = needs_compiler


def test_object_names_its_protections():
    file_check("ir/note.ll", "pools")
