<?php
// PHP parses bodies only as a server. This answers with the names and values that it found.
$found = [];
foreach ([$_GET, $_POST, $_FILES] as $source) {
    foreach ($source as $name => $value) {
        $found[] = [(string) $name, is_string($value) ? $value : '(not text)'];
    }
}
echo json_encode($found, JSON_INVALID_UTF8_SUBSTITUTE);
