<?php
// PHP parses bodies only as a server. This answers with what it finds in the query, the form and the JSON.
$query = $_GET;
if (isset($_SERVER['HTTP_X_HTTP_METHOD_OVERRIDE'])) {
    $query['_method'] = 'from a header';
}
$json = str_contains(strtolower($_SERVER['CONTENT_TYPE'] ?? ''), 'json') ? json_decode(file_get_contents('php://input')) : null;
echo json_encode(['query' => (object) $query, 'form' => (object) ($_FILES + $_POST), 'json' => $json], JSON_INVALID_UTF8_SUBSTITUTE | JSON_PARTIAL_OUTPUT_ON_ERROR);
