"""The bundled memory service and its faults."""
