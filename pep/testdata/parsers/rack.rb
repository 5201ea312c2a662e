# Reads one request a line, and prints the names and values that Rack finds, or null if it rejects it.
require 'json'
require 'rack'
require 'stringio'
$stdout.sync = true
$stdin.each_line do |line|
  r = JSON.parse(line)
  body = r['body'].unpack1('m')
  request = Rack::Request.new('REQUEST_METHOD' => 'POST', 'QUERY_STRING' => r['query'], 'CONTENT_TYPE' => r['type'],
                              'CONTENT_LENGTH' => body.bytesize.to_s, 'rack.input' => StringIO.new(body),
                              'rack.multipart.tempfile_factory' => ->(*) { StringIO.new })
  text = ->(v) { v.is_a?(String) ? v.dup.force_encoding('UTF-8').scrub : '(not text)' }
  puts JSON.generate((request.GET.to_a + request.POST.to_a).map { |pair| pair.map(&text) })
rescue StandardError
  puts 'null'
end
