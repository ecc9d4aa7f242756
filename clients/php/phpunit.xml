<?xml version="1.0"?>
<phpunit bootstrap="tests/autoload.php" failOnRisky="true" failOnWarning="true">
    <testsuite name="Ackline">
        <directory>tests</directory>
    </testsuite>
</phpunit>
