HeatTemplateFormatVersion: '2012-12-12'
Parameters:
  Image: {Type: String}
  Subnet: {Type: String}
  TrustCA: {Type: String}
  Greeting: {Type: String, Default: hello}
Resources:
  Policy:
    Type: OS::Heat::AccessPolicy
    Properties: {AllowedResources: [Server]}
  User:
    Type: AWS::IAM::User
    Properties: {Policies: [{Ref: Policy}]}
  Keys:
    Type: AWS::IAM::AccessKey
    Properties: {UserName: {Ref: User}}
  Handle:
    Type: AWS::CloudFormation::WaitConditionHandle
  Ready:
    Type: AWS::CloudFormation::WaitCondition
    DependsOn: Server
    Properties: {Handle: {Ref: Handle}, Timeout: '900'}
  Server:
    Type: AWS::EC2::Instance
    Metadata:
      AWS::CloudFormation::Init:
        config:
          packages:
            apt: {nginx: [], cron: []}
          files:
            /var/www/html/index.html: {content: {Ref: Greeting}}
            /etc/cron.d/cfn-hup: {content: "* * * * * root /opt/aws/bin/cfn-hup -f\n"}
            /etc/cfn/cfn-credentials:
              mode: '000400'
              content:
                Fn::Join: ['', [AWSAccessKeyId=, {Ref: Keys},
                  "\nAWSSecretKey=", {'Fn::GetAtt': [Keys, SecretAccessKey]}, "\n"]]
            /etc/cfn/cfn-hup.conf:
              content:
                Fn::Join: ['', ["[main]\ncredential-file=/etc/cfn/cfn-credentials\nstack=", {Ref: 'AWS::StackName'}]]
            /etc/cfn/hooks.conf:
              content: |
                [restarted]
                triggers=service.restarted
                path=Resources.Server.Metadata
                runas=www-data
                action=id -un >> /var/tmp/restarts
                [updated]
                triggers=post.update
                path=Resources.Server.Metadata.AWS::CloudFormation::Init
                action=/opt/aws/bin/cfn-init
          commands:
            check:
              command: test -s /var/www/html/index.html || { echo the page is empty; exit 1; }
          services:
            systemd:
              nginx: {enabled: 'true', ensureRunning: 'true'}
              cron: {enabled: 'true', ensureRunning: 'true'}
    Properties:
      ImageId: {Ref: Image}
      InstanceType: m1.small
      SubnetId: {Ref: Subnet}
      UserData:
        Fn::Replace:
          - TRUST_CA: {Ref: TrustCA}
            STACK: {Ref: 'AWS::StackName'}
            ACCESS_KEY: {Ref: Keys}
            SECRET_KEY: {'Fn::GetAtt': [Keys, SecretAccessKey]}
            HANDLE_URL: {Ref: Handle}
          - |
            #!/bin/bash
            TRUST_CA
            /opt/aws/bin/cfn-init -s STACK -r Server --access-key 'ACCESS_KEY' --secret-key 'SECRET_KEY'
            /opt/aws/bin/cfn-signal -e $? 'HANDLE_URL'
