// An expat parser within limits. It has namespaces, knows every encoding of one or two bytes a
// character that iconv does, and reads no external entity.
#pragma once

#include "base/error.h"
#include "base/span.h"

#include <expat.h>

#define XML_MAX_MEMORY (16 * MIB) // of all parsers together

#define XML_EXPANDS_TOO_FAR "the entities in the XML expand too far"

// In a name, between the namespace and the local part. XML allows it in neither.
#define XML_NAMESPACE_END '\1'

// If `is_utf8`, the encoding that the document declares does not count.
XML_Parser xml_parser_new(bool is_utf8);

// Why the parser stopped.
void xml_explain(XML_Parser parser, struct error *error);
