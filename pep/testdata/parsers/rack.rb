# Reads one request a line, and prints what Rack and JSON.parse find, or null if one rejects it.
require 'json'
require 'rack'
require 'stringio'

def printable(value)
  case value
  when String then value.dup.force_encoding('UTF-8').scrub
  when Array then value.map { |item| printable(item) }
  when nil then ''
  else {}
  end
end

$stdout.sync = true
$stdin.each_line do |line|
  sent = JSON.parse(line)
  body = sent['body'].unpack1('m')
  request = Rack::Request.new('REQUEST_METHOD' => sent['method'], 'QUERY_STRING' => sent['query'].b, 'CONTENT_TYPE' => sent['type'].b,
                              'CONTENT_LENGTH' => body.bytesize.to_s, 'rack.input' => StringIO.new(body),
                              'rack.multipart.tempfile_factory' => ->(*) { StringIO.new })
  query, form = [request.GET, request.POST].map { |found| found.to_h { |name, value| [printable(name), printable(value)] } }
  json = JSON.parse(body) if !body.empty? && request.media_type&.include?('json')
  puts JSON.generate({ query: query, form: form, json: json })
rescue StandardError
  puts 'null'
end
